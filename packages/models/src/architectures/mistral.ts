import type { Architecture } from './blueprint';
import { attention, slidingWindow } from './parts/attention';
import { feedForward } from './parts/feed-forward';
import { Transformer } from './parts/transformer';

/** Mistral: Llama with a sliding window. llama.cpp's converter drops the window and calls the rest `llama`. */
export const mistral: Architecture = (checkpoint) => {
  checkpoint.settings.allowOnly('layer_types');
  const window = slidingWindow(checkpoint, 4096);
  const model = new Transformer(checkpoint, { defaults: { keyHeads: 8 } });
  return model.blueprint((layer) => layer.preNorm(attention(layer, { window }), feedForward(layer)));
};
