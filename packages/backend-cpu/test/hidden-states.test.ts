import { cpu } from '@tokenstep/backend-cpu';
import type { Model } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { needsRealModels } from '../../../test/support/real';
import { ARCHITECTURES, fixture, readFixture, SMOLLM2 } from '../../../test/support/sources';

const { tokens, ...expected } = readFixture('variants/hidden.json');

/** The largest error in any layer, as a share of the largest of that layer's listed values. */
async function worstError(model: Model, states: number[][]) {
  expect(model.info.layers).toBe(states.length - 1);
  using sequence = model.createSequence();
  await sequence.step(tokens, { logits: 'none', hidden: { layers: [...states.keys()] } });
  const errors = states.map((state, layer) => {
    const ours = sequence.hidden(layer);
    return Math.max(...state.map((value, at) => Math.abs(value - ours[at]))) / Math.max(...state.map(Math.abs));
  });
  return Math.max(...errors);
}

const families = ARCHITECTURES.filter((name) => !name.startsWith('bdh'));
const sources = [...families, ...families.map((name) => `${name}.gguf`), 'qwen35-rotated.gguf'];

test.each(sources)("the hidden states of %s are transformers'", async (name) => {
  await using model = await cpu().load(fixture(`tiny/${name}`));
  expect(await worstError(model, expected[name.replace(/(-rotated)?\.gguf/, '')])).toBeLessThan(0.01);
});

describe('on real weights', () => {
  needsRealModels();
  test("the hidden states of SmolLM2 are transformers'", async () => {
    await using model = await cpu().load(SMOLLM2);
    expect(await worstError(model, expected.smollm2)).toBeLessThan(0.01);
  });
});

test('a fork has the hidden states of the last committed row, and each array is a copy', async () => {
  await using model = await cpu().load(fixture('tiny/llama'));
  const sequence = model.createSequence();
  await sequence.step([1, 2, 3], { hidden: { layers: [1], rows: 'all' } });
  sequence.commit(2);
  sequence.hidden(1, 1).fill(0);
  expect(sequence.fork().hidden(1)).toEqual(sequence.hidden(1, 1));
  expect(sequence.hidden(1, 1).some((value) => value !== 0)).toBe(true);
});

test('what cannot be given is refused', async () => {
  await using model = await cpu().load(fixture('tiny/qwen35'), { mtp: true });
  const sequence = model.createSequence();
  await expectError(sequence.step([1], { hidden: { layers: [5] } }), 'INVALID_ARGUMENT', /hidden\.layers.*4/);
  await expectError(sequence.step([1], { hidden: { layers: 2 as never } }), 'INVALID_ARGUMENT', 'an array');
  await sequence.step([1, 2], { hidden: { layers: [2] } });
  await expectError(() => sequence.hidden(1), 'ROW_NOT_COMPUTED', 'layers: [1]');
  await expectError(() => sequence.hidden(2, 0), 'ROW_NOT_COMPUTED', "rows: 'all'");
  await expectError(model.unembed([1, 2]), 'INVALID_ARGUMENT', `${model.info.hiddenSize} finite numbers`);
  sequence.commit();
  for (const other of [sequence.forkHead?.(), (await scriptedBackend().load('any')).createSequence()])
    await expectError(async () => other?.step([1], { hidden: { layers: [0] } }), 'UNSUPPORTED_MODEL');
});
