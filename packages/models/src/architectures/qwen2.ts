import { attention, feedForward, Transformer, type Architecture } from '../kit';

/** Qwen2 and Qwen2.5. Their queries, keys and values have biases, which a layer applies wherever it finds them. */
export const qwen2: Architecture = (checkpoint) =>
  new Transformer(checkpoint).blueprint((layer) => layer.preNorm(attention(layer), feedForward(layer)));
