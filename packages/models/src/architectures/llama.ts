import type { Architecture } from './blueprint';
import { attention } from './parts/attention';
import { feedForward } from './parts/feed-forward';
import { Transformer } from './parts/transformer';

/** Llama 3 and SmolLM2. llama.cpp's converter reorders the rows of queries and keys so that rotated pairs are adjacent. */
export const llama: Architecture = (checkpoint) => {
  const rope = { table: 0, pairs: checkpoint.pick('adjacent', 'halves') } as const;
  return new Transformer(checkpoint).blueprint((layer) =>
    layer.preNorm(attention(layer, { rope }), feedForward(layer)),
  );
};
