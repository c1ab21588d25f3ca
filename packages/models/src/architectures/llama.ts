import type { Architecture } from './blueprint';
import { droppedWindow } from './mistral';
import { attention } from './parts/attention';
import { feedForward } from './parts/feed-forward';
import { Transformer } from './parts/transformer';

/** Llama 3 and SmolLM2. llama.cpp's converter reorders the rows of queries and keys so that rotated pairs are adjacent. */
export const llama: Architecture = async (checkpoint) => {
  const rope = { table: 0, pairs: checkpoint.pick('adjacent', 'halves') } as const;
  const model = new Transformer(checkpoint);
  const window = droppedWindow(checkpoint, model.shape);
  const blueprint = await model.blueprint((layer) =>
    layer.preNorm(attention(layer, { rope, window }), feedForward(layer)),
  );
  return { ...blueprint, isWindowAssumed: window !== undefined };
};
