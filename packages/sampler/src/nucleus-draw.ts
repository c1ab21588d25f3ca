// A draw after top-p that does not weigh the whole row. A draw picks the highest logit plus noise, and a token's noise does
// not depend on its rivals. So the winner among any tokens that include the nucleus is the nucleus's winner too, if it is
// in the nucleus. Bounds on the total mass nearly always tell whether it is.
import { log, type Token } from '@tokenstep/core';
import { nextAbove } from '@tokenstep/core/authoring';
import { Candidates, justBelow } from './candidates';
import { totalMass, weightAt } from './mass';
import { draw, type NoiseKey } from './noise';

/** With fewer candidates than this, finding the nucleus itself is as quick. */
const FEWEST_CANDIDATES = 2048;
/**
 * The greatest share of the mass that is left unweighed, in a first attempt and in a second. About that share of the draws
 * cannot be decided.
 */
const MOST_UNWEIGHED = [0.05, 0.004];
/** Room for the error of `weightAt`, and for sums that are rounded in another order. */
const SLACK = 1e-3;

/** The bar is raised after each stretch of this many candidates. */
const STRETCH = 512;
/** The bar counts the mass within this many nats of the best logit, which is most of it. */
const NEAR = 6;

const likely = new Candidates();

/**
 * The token that `keepLikeliest(candidates, share)` and then `draw` would give, or undefined if it cannot tell. It leaves
 * the candidates as they are.
 */
export function drawFromNucleus(candidates: Candidates, share: number, key: NoiseKey): Token | undefined {
  if (candidates.count < FEWEST_CANDIDATES) return undefined;
  for (const most of MOST_UNWEIGHED) {
    const token = drawFromLikely(candidates, share, key, Math.min(most, 1 - share));
    if (token !== undefined) return token;
  }
  return undefined;
}

function drawFromLikely(candidates: Candidates, share: number, key: NoiseKey, unweighed: number): Token | undefined {
  const { peak, mass } = gatherLikely(candidates, 0.99 * unweighed);
  if (peak === -Infinity) return undefined;
  let weighed: number | undefined;

  // Each round drops at least its winner, and never the best token.
  for (;;) {
    const winner = draw(likely, key);
    const place = likely.indexOf(winner);
    const logit = likely.logits[place];
    const { better, tied } = massAhead(logit, peak);
    if (better + tied < share * mass * (1 - SLACK)) return winner;
    weighed ??= totalMass(likely, peak);
    if (better + tied < share * weighed * (1 - SLACK)) return winner;
    if (better * (1 - unweighed) <= share * weighed * (1 + SLACK)) return undefined;
    likely.logits[place] = -Infinity;
    likely.keepBetween(logit);
  }
}

/**
 * Copies into `likely` all but some candidates that together hold at most `unweighed` of the mass, in one pass. The bar
 * rises with the mass that has been seen. It gives the highest logit, and the mass of some of the best candidates.
 */
function gatherLikely(candidates: Candidates, unweighed: number): { peak: number; mass: number } {
  const { tokens, logits, count, scale } = candidates;
  likely.reserve(count);
  const { keptTokens, keptLogits } = likely;
  let [peak, bar] = [-Infinity, -Infinity];
  let [mass, kept] = [0, 0];
  for (let start = 0; start < count; start += STRETCH) {
    const first = kept;
    kept = listAbove(logits, start, Math.min(count, start + STRETCH), bar, kept);
    const massBefore = mass;
    for (let place = first; place < kept; place++) {
      const index = keptTokens[place];
      const logit = logits[index];
      keptTokens[place] = tokens[index];
      keptLogits[place] = logit;
      if (!(logit <= peak)) {
        mass *= weightAt((candidates.finiteAt(index) - peak) * scale);
        peak = logit;
      }
      const distance = (peak - logit) * scale;
      if (distance < NEAR) mass += weightAt(distance);
    }
    if (mass !== massBefore) bar = justBelow(peak + log((unweighed * mass) / count) / scale);
  }
  likely.narrow(kept);
  likely.scale = scale;
  return { peak, mass };
}

/** Adds to `likely.keptTokens` the index of each logit that is above `bar` or is NaN, and gives their new count. */
function listAbove(logits: Float32Array, index: number, end: number, bar: number, count: number): number {
  const indices = likely.keptTokens;
  const most = Math.fround(bar);
  for (const last = end - 7; index < last; index += 8) {
    const isLow =
      logits[index] <= most &&
      logits[index + 1] <= most &&
      logits[index + 2] <= most &&
      logits[index + 3] <= most &&
      logits[index + 4] <= most &&
      logits[index + 5] <= most &&
      logits[index + 6] <= most &&
      logits[index + 7] <= most;
    if (isLow) continue;
    // Which of the eight are above cannot be predicted, so each is written, and only counted if it is.
    for (let each = index; each < index + 8; each++) {
      indices[count] = each;
      count += 1 - Number(logits[each] <= most);
    }
  }
  for (; index < end; index++) if (!(logits[index] <= most)) indices[count++] = index;
  return count;
}

/** The mass of the likely candidates that are better than one of this logit, and of the others that tie with it. */
function massAhead(logit: number, peak: number): { better: number; tied: number } {
  const { logits, count, scale } = likely;
  const below = justBelow(logit);
  let [better, ties] = [0, 0];
  for (let index = 0; (index = nextAbove(logits, index, count, below)) < count; index++) {
    if (logits[index] > logit) better += weightAt((peak - logits[index]) * scale);
    else if (logits[index] === logit) ties++;
  }
  return { better, tied: (ties - 1) * weightAt((peak - logit) * scale) };
}
