import { log } from '@tokenstep/core';
import { checkNumber, checkOptionNames, drawSeed } from '@tokenstep/core/authoring';
import { keepLikeliest, keepTypical, totalMass } from '../mass';
import { noiseKey, uniform } from '../noise';
import { drawFromNucleus } from '../nucleus-draw';
import { filter, type Processor } from '../processor';

/** Keeps the fewest best tokens that hold `p` of the probability, and always one. 1 keeps all. */
export function topP(p: number): Processor {
  checkNumber('topP', p, 0, 1);
  return filter({
    setting: { topP: p },
    apply(candidates) {
      if (p < 1) keepLikeliest(candidates, p);
    },
    drawAfter: (candidates, key) => (p < 1 ? drawFromNucleus(candidates, p, key) : undefined),
  });
}

/** Keeps the tokens that are at least `p` times as likely as the best. 0 keeps all. */
export function minP(p: number): Processor {
  checkNumber('minP', p, 0, 1);
  const reach = log(p);
  return filter({
    setting: { minP: p },
    apply: (candidates) => candidates.keepBetween(candidates.peak() + reach / candidates.scale),
  });
}

/** Keeps the fewest tokens, nearest in surprise to the entropy first, that hold `p` of the probability. 1 keeps all. */
export function typicalP(p: number): Processor {
  checkNumber('typicalP', p, 0, 1);
  return filter({
    apply(candidates) {
      if (p < 1) keepTypical(candidates, p);
    },
  });
}

/** Keeps the tokens within `n` standard deviations of the best logit, whatever the temperature. 0 keeps all. */
export function topNSigma(n: number): Processor {
  checkNumber('topNSigma', n, 0);
  return filter({
    apply(candidates) {
      if (n === 0) return;
      const { logits, count } = candidates;
      const peak = candidates.peak();
      let [unmasked, sum, squares] = [0, 0, 0];
      for (let index = 0; index < count; index++) {
        const distance = peak - logits[index];
        if (distance === Infinity) continue;
        unmasked++;
        sum += distance;
        squares += distance * distance;
      }
      candidates.keepBetween(peak - n * Math.sqrt(Math.max(0, squares - (sum * sum) / unmasked) / unmasked));
    },
  });
}

/** The settings of {@link xtc}. */
export interface XtcOptions {
  /** How often it acts, from 0 to 1. */
  probability: number;
  /** The probability from which a token counts as a top choice. Default: 0.1. */
  threshold?: number;
}

/** Exclude top choices: now and then, drops every token at or above the threshold except the least likely of them. */
export function xtc(options: XtcOptions): Processor {
  checkOptionNames('xtc', options, { probability: true, threshold: true });
  const { probability, threshold = 0.1 } = options;
  checkNumber('xtc.probability', probability, 0, 1);
  checkNumber('xtc.threshold', threshold, 0, 1);
  return filter({
    apply(candidates, history, context) {
      const key = noiseKey(history, { ...context, seed: context.seed ?? drawSeed() });
      if (uniform(key, -1) >= probability) return;
      const { logits, count, scale } = candidates;
      const peak = candidates.peak();
      const bar = peak + log(threshold * totalMass(candidates, peak)) / scale;
      let least = peak;
      for (let index = 0; index < count; index++)
        if (logits[index] >= bar && logits[index] > -Infinity) least = Math.min(least, logits[index]);
      candidates.keepBetween(-Infinity, least);
    },
  });
}
