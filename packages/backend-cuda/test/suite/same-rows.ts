import assert from 'node:assert/strict';
import type { Model } from '@tokenstep/core';
import { allLogits, bitsOf } from '../../../../test/support/logits';

const tokensFor = (model: Model, length: number) =>
  Array.from({ length }, (_, index) => (index * index * 31 + 7) % Math.min(356, model.info.vocabSize));

// Every family of matrix kernels and of attention tiles, on both sides of the edges of pages and spans.
const STEPS = [1, 3, 66, 50, 7, 1, 1, 16, 106, 2, 4, 1, 17];

/** Checks each row of a walk through steps of many sizes, some with a wrong draft, a companion or a fork. */
export async function assertSameRows(model: Model, reference: Model) {
  const tokens = tokensFor(
    model,
    STEPS.reduce((a, b) => a + b),
  );
  const rows = await allLogits(reference, tokens);
  assert.ok(rows.every((row) => row.every(Number.isFinite)));
  let sequence = model.createSequence();
  for (const [turn, count] of STEPS.entries()) {
    const start = sequence.tokens.length;
    const right = tokens.slice(start, start + count);
    const isPrefill = turn === 8;
    const [, beside] = await Promise.all([
      sequence.step(turn % 4 === 3 && count > 1 ? [...right, 1, 2] : right, { logits: isPrefill ? 'last' : 'all' }),
      turn % 5 === 4 ? allLogits(model, tokens.slice(0, 3)) : [],
    ]);
    beside.forEach((row, index) => assert.equal(bitsOf(row), bitsOf(rows[index]), `row ${index} of a companion`));
    for (let row = isPrefill ? count - 1 : 0; row < count; row++) {
      assert.equal(bitsOf(sequence.logits(row)), bitsOf(rows[start + row]), `row ${row} of ${count} at ${start}`);
    }
    sequence.commit(count);
    if (turn % 3 !== 1) continue;
    using parent = sequence;
    sequence = parent.fork();
    await parent.step([2], { logits: 'none' });
  }
  sequence.dispose();
}
