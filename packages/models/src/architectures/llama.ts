import type { Architecture } from './blueprint';
import { decoder } from './decoder';

/** Llama 3 and SmolLM2. llama.cpp's converter reorders the rows of queries and keys so that rotated pairs are adjacent. */
export const llama: Architecture = (checkpoint) =>
  decoder(checkpoint, { ropePairs: checkpoint.pick('adjacent', 'halves') });
