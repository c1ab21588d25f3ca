import type { Checkpoint } from '../files/checkpoint';
import type { Architecture } from './blueprint';
import { attention, slidingWindow } from './parts/attention';
import { feedForward } from './parts/feed-forward';
import type { Shape } from './parts/layer';
import { Transformer } from './parts/transformer';

const WINDOW = 4096;

/** Mistral: Llama with a sliding window. llama.cpp's converter drops the window and calls the rest `llama`. */
export const mistral: Architecture = (checkpoint) => {
  checkpoint.settings.allowOnly('layer_types');
  const window = slidingWindow(checkpoint, WINDOW);
  const model = new Transformer(checkpoint, { defaults: { keyHeads: 8 } });
  return model.blueprint((layer) => layer.preNorm(attention(layer, { window }), feedForward(layer)));
};

/**
 * The window of a `llama` GGUF file that holds Mistral 7B v0.1, or a model tuned from it. Llama 3 8B and the later
 * Mistrals have the same sizes and no window. They differ in their rope, as do the tunes that have a longer context.
 */
export function droppedWindow(checkpoint: Checkpoint, { layers, hidden, heads, keyHeads }: Shape): number | undefined {
  // llama.cpp's converter always gives a name. `quantizeModel` gives none, and never drops a window.
  const name = checkpoint.settings.get('general.name');
  if (checkpoint.kind !== 'gguf' || typeof name !== 'string') return undefined;
  const stated = (key: string): unknown => checkpoint.settings.get(`llama.${key}`);
  const hasSizes = [layers, hidden, heads, keyHeads, stated('feed_forward_length')].join() === '32,4096,32,8,14336';
  const hasName = /mistral.*v0\.1/i.test(name);
  const hasRope = (stated('rope.freq_base') ?? 10_000) === 10_000 && (stated('rope.scaling.type') ?? 'none') === 'none';
  return (hasSizes || hasName) && hasRope ? slidingWindow(checkpoint, WINDOW) : undefined;
}
