// Probability mass without a sort, and without a call to exp for each token. A candidate's distance is how far its
// scaled logit is below the peak, in nats, and its weight is exp(-distance).
import { log } from '@tokenstep/core';
import type { Candidates } from './candidates';

const BINS_IN_NAT = 64;
/** A token further down than this is never in a nucleus: a million of them hold less than a millionth of the mass. */
const REACH = 28;

const masses = new Float64Array(REACH * BINS_IN_NAT);

/**
 * A cubic for exp(-distance / 256), squared eight times. It has no table and no conversion to an integer, which cost
 * more than these products. Its relative error is distance^4 / 4e8, so it is large only where the weight is tiny.
 */
export function weightAt(distance: number): number {
  if (distance > 256) return 0;
  let weight = 1 - distance * (1 / 256 - distance * (1 / 131072 - distance * (1 / 100663296)));
  weight *= weight;
  weight *= weight;
  weight *= weight;
  weight *= weight;
  weight *= weight;
  weight *= weight;
  weight *= weight;
  return weight * weight;
}

/** The sum of the weights, which is most of the cost of top-p. */
export function totalMass({ logits, count, scale }: Candidates, peak: number): number {
  // Neither call changes its value. They let the engine keep both unboxed through the loop.
  const top = Math.fround(peak);
  const factor = Math.abs(scale);
  let sum = 0;
  let index = 0;
  for (const end = count - 1; index < end; index += 2) {
    sum += weightAt((top - logits[index]) * factor) + weightAt((top - logits[index + 1]) * factor);
  }
  return index < count ? sum + weightAt((top - logits[index]) * factor) : sum;
}

/** Keeps the fewest best candidates that hold `share` of the mass. */
export function keepLikeliest(candidates: Candidates, share: number): void {
  const peak = candidates.peak();
  const total = totalMass(candidates, peak);
  // Even if every candidate were below this, together they would hold less than what may be dropped.
  const negligible = ((1 - share) * total) / candidates.count;
  candidates.keepBetween(peak + (log(negligible) - 0.01) / candidates.scale);
  keepMass(candidates, peak, share * total, 0);
}

/** Keeps the fewest candidates, nearest to the mean distance first, that hold `share` of the mass. */
export function keepTypical(candidates: Candidates, share: number): void {
  const { logits, count, scale } = candidates;
  const peak = candidates.peak();
  const total = totalMass(candidates, peak);
  let moment = 0;
  for (let index = 0; index < count; index++) {
    const distance = (peak - logits[index]) * scale;
    if (distance < REACH) moment += weightAt(distance) * distance;
  }
  keepMass(candidates, peak, share * total, moment / total);
}

/** Bins the mass by its offset from `centre`. Whole bins are kept until one would reach `mass`, and only that is ranked. */
function keepMass(candidates: Candidates, peak: number, mass: number, centre: number): void {
  const { scale } = candidates;
  const distanceOf = (index: number): number => (peak - candidates.logits[index]) * scale;
  const offsetOf = (index: number): number => Math.abs(distanceOf(index) - centre);
  masses.fill(0);
  for (let index = 0; index < candidates.count; index++) {
    if (distanceOf(index) < REACH) masses[(offsetOf(index) * BINS_IN_NAT) | 0] += weightAt(distanceOf(index));
  }
  let [bin, lacking] = [0, mass];
  for (; bin < masses.length && (masses[bin] === 0 || masses[bin] < lacking); bin++) lacking -= masses[bin];

  const reach = (bin + 1.001) / BINS_IN_NAT;
  candidates.keepBetween(peak - (centre + reach) / scale, peak - (centre - reach) / scale);
  const { tokens, logits, count } = candidates;
  const edge: number[] = [];
  for (let index = 0; index < count; index++) if (offsetOf(index) >= bin / BINS_IN_NAT) edge.push(index);
  edge.sort((a, b) => offsetOf(a) - offsetOf(b) || tokens[a] - tokens[b]);
  for (const [rank, index] of edge.entries()) {
    const isNeeded = rank === 0 || lacking > 0;
    lacking -= weightAt(distanceOf(index));
    if (!isNeeded) logits[index] = -Infinity;
  }
}
