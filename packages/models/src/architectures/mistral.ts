import { attention, feedForward, slidingWindow, Transformer, type Architecture } from '../kit';

const WINDOW = 4096;

/** Mistral: Llama with a sliding window. llama.cpp's converter drops the window and calls the rest `llama`. */
export const mistral: Architecture = (checkpoint) => {
  checkpoint.settings.allowOnly('layer_types');
  const model = new Transformer(checkpoint, { defaults: { keyHeads: 8 } });
  const window = slidingWindow(model, WINDOW);
  return model.blueprint((layer) => layer.preNorm(attention(layer, { window }), feedForward(layer)));
};

/**
 * The window of a `llama` GGUF file that holds Mistral 7B v0.1, or a model tuned from it. Llama 3 8B and the later
 * Mistrals have the same sizes and no window. They differ in their rope, as do the tunes that have a longer context.
 */
export function droppedWindow(model: Transformer): number | undefined {
  const { kind, settings } = model.checkpoint;
  // llama.cpp's converter always gives a name. `quantizeModel` gives none, and never drops a window.
  const name = settings.get('general.name');
  if (kind !== 'gguf' || typeof name !== 'string') return undefined;

  const { layers, hidden, heads, keyHeads } = model.shape;
  const feedForwardSize = model.settings.get('feedForwardSize');
  const hasSizes = layers === 32 && hidden === 4096 && heads === 32 && keyHeads === 8 && feedForwardSize === 14_336;
  const hasName = /mistral.*v0\.1/i.test(name);
  const ropeBase = settings.get('llama.rope.freq_base') ?? 10_000;
  const ropeScaling = settings.get('llama.rope.scaling.type') ?? 'none';
  const hasRope = ropeBase === 10_000 && ropeScaling === 'none';
  return (hasSizes || hasName) && hasRope ? slidingWindow(model, WINDOW) : undefined;
}
