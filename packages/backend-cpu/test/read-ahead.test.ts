import { truncateSync } from 'node:fs';
import { cpu } from '@tokenstep/backend-cpu';
import type { Sequence } from '@tokenstep/core';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf } from '../../../test/support/gguf';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';

const TOKENS = Array.from({ length: 120 }, (_, index) => (index * 37) % 340);
const [MATRIX_BYTES, TOKEN_BYTES] = [32 * 32 * 2, 32 * 2];

beforeEach(() => void vi.stubEnv('XDG_CACHE_HOME', scratchFolder()));
afterEach(() => void vi.unstubAllEnvs());

/** Like a trained model, its layers change a row only a little, so most guesses at the next one's experts are right. */
async function predictableModel() {
  const { metadata, tensors } = await tinyGguf('qwen3moe');
  const norms = tensors.filter(({ name }) => name.endsWith('ffn_norm.weight'));
  const edited = tensors.map((tensor) => {
    if (norms.includes(tensor)) return { ...tensor, bytes: norms[0].bytes };
    if (tensor.name !== 'token_embd.weight') return tensor;
    // Adding 4 to the exponent of a float16 makes it 16 times as large.
    const halves = new Uint16Array(Uint8Array.from(tensor.bytes).buffer).map((half) => half + (4 << 10));
    return { ...tensor, bytes: Buffer.from(halves.buffer) };
  });
  return scratchFile('a.gguf', encodeGguf({ metadata, tensors: edited }));
}

async function logitsAfter(sequence: Sequence, token: number) {
  await sequence.step([token]);
  sequence.commit();
  return bitsOf(sequence.logits());
}

/** Decodes on the least budget, and checks each row. Returns the share of the reads that no router then asked for. */
async function wastedShare(path: string) {
  await using whole = await cpu().load(path);
  await using model = await cpu().load(path, { weightBudget: whole.info.leastWeightBytes });
  using sequence = model.createSequence();
  for (const [row, expected] of (await allLogits(whole, TOKENS)).entries())
    expect(await logitsAfter(sequence, TOKENS[row])).toEqual(bitsOf(expected));
  const { bytes, misses } = model.counters().weightReads;
  return (bytes - TOKENS.length * TOKEN_BYTES) / (misses * MATRIX_BYTES) - 1;
}

test('experts are read ahead where most guesses are right, which changes no bit', async () => {
  const wasted = await wastedShare(await predictableModel());
  expect(wasted).toBeGreaterThan(0);
  expect(wasted).toBeLessThan(0.1);
});

test('nothing is read ahead where guesses are often wrong', async () => {
  expect(await wastedShare(fixture('tiny/qwen3moe.gguf'))).toBe(0);
});

test('a file that is cut short while experts are read ahead fails the step, and loses nothing', async () => {
  const path = await predictableModel();
  await using whole = await cpu().load(path);
  await using model = await cpu().load(path, { weightBudget: whole.info.leastWeightBytes });
  using sequence = model.createSequence();
  for (const token of TOKENS) await logitsAfter(sequence, token);
  truncateSync(path, 1000);
  await expectError(sequence.step([1]), 'INVALID_MODEL', 'has changed or cannot be read');
  expect(sequence.tokens).toEqual(TOKENS);
});
