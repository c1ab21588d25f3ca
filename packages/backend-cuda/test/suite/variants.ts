import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { generate, type AdaptOptions, type Model } from '@tokenstep/core';
import { writeAdapter } from '../../../../test/support/adapters';
import { fixture } from '../../../../test/support/sources';

/** For a checked model, whose every row is compared: variants together in steps of each size, and alone in chunks. */
async function runTogether(model: Model, options: AdaptOptions[], lengths: number[]) {
  const models = [model, ...(await Promise.all(options.map((each) => model.adapt(each))))];
  const sequences = models.map((each) => each.createSequence());
  for (const length of lengths) {
    const tokens = Array.from({ length }, (_, row) => 3 + row);
    await Promise.all(sequences.map((sequence) => sequence.step(tokens)));
    for (const sequence of sequences) sequence.commit();
  }
  assert.equal(new Set(sequences.map((sequence) => sequence.logits().join())).size, models.length);
  await generate(models[1], { prompt: [1], maxTokens: 4, greedyChunk: 3 });
  await models[1].dispose();
  await sequences[2].step([1], { hidden: { layers: [1] } });
}

/** More variants than one launch serves, on the tiny Llama. */
export async function assertManyVariants(model: Model) {
  const vector = Array.from({ length: model.info.hiddenSize }, (_, index) => (index % 5) / 4);
  const options = Array.from({ length: 18 }, (_, index) => ({
    lora:
      index % 3 === 2
        ? []
        : { source: fixture(`variants/${index % 3 ? 'llama-patterns' : 'llama'}`), scale: 1 + index / 9 },
    steer: index % 3 > 0 ? [{ layer: index % 2, vector, scale: index }] : [],
  }));
  await runTogether(model, options, [2, 1]);
}

/** On a Llama whose widths are 288 and 96: inputs and ranks of more than one piece. */
export async function assertWideAdapters(model: Model) {
  const folders = [5, 300].map((rank) =>
    writeAdapter(
      mkdtempSync(join(tmpdir(), 'tokenstep-')),
      { 'model.layers.0.mlp.gate_proj': [96, 288], 'model.layers.1.mlp.down_proj': [288, 96] },
      rank,
    ),
  );
  try {
    await runTogether(
      model,
      folders.map((lora) => ({ lora })),
      [7, 1],
    );
  } finally {
    for (const folder of folders) rmSync(folder, { recursive: true });
  }
}

/** On the tiny GPT-2, whose products have biases and activations with no gate. */
export function assertAdaptedBiases(model: Model) {
  return runTogether(
    model,
    [1, -1].map((scale) => ({ lora: { source: fixture('variants/gpt2'), scale } })),
    [7, 1],
  );
}
