// Pooled vectors, on two backends.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rerank, type Model } from '@tokenstep/core';
import { encodeGguf, ggufAt } from '../../../../test/support/gguf';
import { bitsOf } from '../../../../test/support/logits';
import { fixture } from '../../../../test/support/sources';

// On both sides of the edges of tiles and spans, and past the rows of a usual batch and of a packed one.
const LENGTHS = [1, 2, 7, 8, 9, 17, 33, 128, 129, 530];

/** The texts all together on `model` must have the bits of each alone on `reference`. */
export async function assertSameVectors(model: Model, reference: Model, lengths = LENGTHS) {
  const texts = lengths.map((length) => ({
    tokens: Array.from({ length }, (_, row) => (row * row * 31 + length) % model.info.vocabSize),
  }));
  const together = await model.pool(texts, { pooling: 'mean' });
  for (const [index, text] of texts.entries()) {
    const [alone] = await reference.pool([text], { pooling: 'mean' });
    assert.ok(alone.every(Number.isFinite));
    assert.equal(bitsOf(together[index]), bitsOf(alone), `the text of ${lengths[index]} tokens`);
  }
  // Few rows take other kernels.
  for (const index of [0, 2]) {
    const [alone] = await model.pool([texts[index]], { pooling: 'mean' });
    assert.equal(bitsOf(alone), bitsOf(together[index]), `the text of ${lengths[index]} tokens, alone`);
  }
}

/** On the tiny BERT. The last text has more rows than a language model's batch. */
export async function assertAdaptedVectors(model: Model, reference: Model) {
  const vector = Array.from({ length: model.info.hiddenSize }, (_, index) => (index % 5) / 4);
  const options = { lora: fixture('retrieval/bert-lora'), steer: [{ layer: 1, vector }] };
  await assertSameVectors(await model.adapt(options), await reference.adapt(options), [1, 2, 9, 300]);
}

export async function assertSameScores(model: Model, reference: Model) {
  const documents = ['The river runs to the sea.', 'Bread needs flour.', ''];
  const scores = await rerank(model, 'Where?', documents);
  assert.equal(new Set(scores.filter(Number.isFinite)).size, documents.length);
  assert.deepEqual(scores, await rerank(reference, 'Where?', documents));
}

/** The tiny BERT as a GGUF file, with its table of positions repeated up to a length. */
export async function withLongContext(positions: number, use: (path: string) => Promise<void>) {
  const { metadata, tensors } = await ggufAt(fixture('retrieval/bert.gguf'));
  const longer = tensors.map((tensor) => {
    if (tensor.name !== 'position_embd.weight') return tensor;
    const bytes = Buffer.alloc((tensor.bytes.length / tensor.shape[0]) * positions, tensor.bytes);
    return { ...tensor, shape: [positions, tensor.shape[1]], bytes };
  });
  const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
  try {
    writeFileSync(join(folder, 'long.gguf'), encodeGguf({ metadata, tensors: longer }));
    await use(join(folder, 'long.gguf'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
