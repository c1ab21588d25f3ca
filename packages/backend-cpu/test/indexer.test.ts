import { cpu } from '@tokenstep/backend-cpu';
import { conformanceSuite } from '@tokenstep/core/testing';
import { vectorOf } from '@tokenstep/models';
import { describe, expect, test } from 'vitest';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { editedFolder } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { loadPlan } from '../../backend-cuda/test/suite/plans';
import { loadAddon } from '../src/addon';

describe('with blocks that cross pages, and a budget that crosses spans', () => {
  for (const check of conformanceSuite(() => cpu().load(fixture('tiny/qwen4')), 1)) test(check.name, check.run);
});

test('the budget changes no bit until a block is left out', async () => {
  const { tokens } = readFixture('tiny/qwen4.expected.json');
  const [sparse, dense] = await Promise.all(
    [135, 510].map(async (indexer_budget) => {
      await using model = await cpu().load(editedFolder('qwen4', { 'config.json': { indexer_budget } }));
      return (await allLogits(model, tokens)).map(bitsOf);
    }),
  );
  // Its 46th block of three ends at position 137.
  expect(sparse.findIndex((row, position) => row !== dense[position])).toBe(137);
});

test('the best blocks are chosen, and the earlier on a tie', async () => {
  // Token 0 scores 0 against token 1's query, token 1 scores most, and token 2 is between them.
  const table = { ...vectorOf('rows', [-1, 0, 1, 0, 1, 1]), rows: 3, columns: 2 };
  const rule = { weight: vectorOf('norm', [1, 1]), epsilon: 1e-6, table: 1, blockSize: 2, count: 3 };
  await using model = await loadPlan(
    loadAddon().createDevice(0, 1),
    [
      { op: 'embed', table, by: 'token', output: 'x' },
      { op: 'indexer', query: 'x', key: 'x', ...rule, output: 'blocks' },
      { op: 'concat', inputs: ['blocks'], output: 'logits' },
    ],
    3,
  );
  async function chosen(blocks: number[]) {
    using sequence = model.createSequence();
    await sequence.step([...blocks.flatMap((token) => [token, token]), 1]);
    return [...sequence.logits()];
  }
  expect(await chosen([0, 0, 0, 0, 0])).toEqual([0, 1, 2]);
  expect(await chosen([0, 0, 0, 2, 0, 1])).toEqual([0, 3, 5]);
  expect(await chosen([2, 0, 2, 1, 2, 1])).toEqual([0, 3, 5]);
});
