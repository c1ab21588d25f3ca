import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { TokenstepError } from '../errors';

/** A token, and the log of its probability under the model, before any sampler has changed the logits. */
export interface Logprob {
  /** The token. */
  readonly token: Token;
  /** In nats. */
  readonly logprob: number;
}

/** A token's log-probability, and those of the likeliest tokens in its place. */
export interface TokenLogprobs extends Logprob {
  /** Best first. */
  readonly top: readonly Logprob[];
}

/**
 * Reads log-probabilities from a row of the last step. The step must have asked for `logSumExp` and a `topK` of at
 * least `alternatives`, and for logits too unless `token` is sure to be among those.
 */
export function readLogprobs(sequence: Sequence, row: number, token: Token, alternatives = 0): TokenLogprobs {
  const { topK, logSumExp } = sequence.reductions(row);
  if (logSumExp === undefined) {
    throw new TokenstepError(
      'ROW_NOT_COMPUTED',
      `Row ${row} has no log-sum-exp: step with reductions: { logSumExp: true }.`,
    );
  }
  const logit = topK.find((candidate) => candidate.token === token)?.logit ?? sequence.logits(row)[token];
  const top = topK.slice(0, alternatives).map((best) => ({ token: best.token, logprob: best.logit - logSumExp }));
  return { token, logprob: logit - logSumExp, top };
}
