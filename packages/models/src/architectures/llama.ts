import { attention, feedForward, llamaRopePairs, Transformer, type Architecture } from '../kit';
import { droppedWindow } from './mistral';

/** Llama 3 and SmolLM2, and Mistral from a GGUF file. */
export const llama: Architecture = (checkpoint) => {
  const model = new Transformer(checkpoint);
  const rope = { table: 0, pairs: llamaRopePairs(checkpoint) };
  const window = droppedWindow(model);
  return model.blueprint((layer) => layer.preNorm(attention(layer, { rope, window }), feedForward(layer)));
};
