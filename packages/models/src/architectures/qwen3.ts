import type { Architecture } from './blueprint';
import { decoder } from './decoder';

/** Dense Qwen3. */
export const qwen3: Architecture = (checkpoint) =>
  decoder(checkpoint, { ropePairs: 'halves', headNorms: true, headSize: 128 });
