import { createHash } from 'node:crypto';
import type { Model } from '@tokenstep/core';

/** The logits after each token, from one step. */
export async function allLogits(model: Model, tokens: readonly number[]) {
  using sequence = model.createSequence({ sharePrefix: false });
  await sequence.step(tokens, { logits: 'all' });
  return tokens.map((_, row) => sequence.logits(row));
}

/** Equal only for rows with the same bits, and short enough to show in a failure. */
export const bitsOf = (row: Float32Array) => createHash('sha256').update(row).digest('hex').slice(0, 16);

export function logProbabilities(logits: Float32Array) {
  const peak = logits.reduce((a, b) => Math.max(a, b));
  const total = peak + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - peak), 0));
  return Float64Array.from(logits, (logit) => logit - total);
}

/**
 * How far our rows are from a reference's, which lists some tokens of every `rowStep`-th row. The KL divergence counts
 * the tokens that are not listed as one outcome.
 */
export function distance(rows: Float32Array[], listed: { tokens: number[]; logprobs: number[] }[], rowStep: number) {
  let [meanKl, worst] = [0, 0];
  listed.forEach(({ tokens, logprobs }, index) => {
    const all = logProbabilities(rows[index * rowStep]);
    const ours = tokens.map((token) => all[token]);
    const rest = (list: number[]) =>
      Math.log(Math.max(1e-6, 1 - list.reduce((sum, value) => sum + Math.exp(value), 0)));
    const [p, q] = [logprobs, ours].map((list) => [...list, rest(list)]);
    // Each term is at least zero, so the rounding of the stored values cannot cancel a real difference.
    meanKl +=
      p.reduce((sum, value, i) => sum + Math.exp(value) * (value - q[i] + Math.expm1(q[i] - value)), 0) / listed.length;
    worst = Math.max(worst, ...ours.map((value, i) => Math.abs(value - logprobs[i])));
  });
  return { meanKl, worst };
}
