import { checkNumber } from '@tokenstep/core/authoring';
import { filter, type Processor } from '../processor';
import { topK } from './top-k';

/** Below this, the noise could no longer decide anything but an exact tie. */
export const GREEDY_BELOW = 1e-8;

/** Divides the logits by `value`. 0 keeps only the best token. */
export function temperature(value: number): Processor {
  checkNumber('temperature', value, 0);
  if (value < GREEDY_BELOW) return topK(1);
  return filter({
    keepsBest: Infinity,
    setting: { temperature: value },
    apply: (candidates) => (candidates.scale /= value),
  });
}
