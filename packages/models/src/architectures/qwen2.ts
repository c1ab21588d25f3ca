import type { Architecture } from './blueprint';
import { decoder } from './decoder';

/** Qwen2 and Qwen2.5. Their queries, keys and values have biases, which the decoder applies wherever it finds them. */
export const qwen2: Architecture = (checkpoint) => decoder(checkpoint, { ropePairs: 'halves' });
