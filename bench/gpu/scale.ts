import type { LlamaSizes } from '../shapes';

/** How much a run measures. */
export interface Scale {
  readonly onGpu: LlamaSizes;
  readonly onCpu: LlamaSizes;
  readonly rounds: number;
  /** The tokens of a decode. The prompts and the depth are multiples of it. */
  readonly tokens: number;
}

/** Llama 3 8B, and Llama 3.2 1B. */
export const FULL: Scale = {
  onGpu: { vocabulary: 128_256, layers: 32, hidden: 4096, width: 14_336, heads: 32, keyHeads: 8 },
  onCpu: { vocabulary: 128_256, layers: 16, hidden: 2048, width: 8192, heads: 32, keyHeads: 8 },
  rounds: 3,
  tokens: 128,
};

const tiny = { vocabulary: 400, layers: 1, hidden: 256, width: 256, heads: 2, keyHeads: 1 };
export const TINY: Scale = { onGpu: tiny, onCpu: tiny, rounds: 1, tokens: 2 };
