import { invalidArgument, TokenstepError } from '../errors';
import { exp } from './elementary';
import { checkedBest, reduce } from './reduce';

/**
 * The log-probability of each token, in a new array. Each is the logit less the log-sum-exp that {@link reduce} gives,
 * so it has the same bits as the token's `logprob` from `generate` or `score`. A masked token stays at -Infinity.
 *
 * Throws `INVALID_LOGITS` on NaN or Infinity, or if all are masked.
 */
export function logSoftmax(logits: Float32Array): Float64Array {
  if (!(logits instanceof Float32Array)) {
    throw invalidArgument('logits', 'a Float32Array, such as Float32Array.from(numbers) gives', logits);
  }
  const { topK, logSumExp = NaN } = reduce(logits, { logSumExp: true });
  const best = checkedBest(topK[0]);
  if (logits[best] === Infinity) {
    throw new TokenstepError(
      'INVALID_LOGITS',
      `The logit of token ${best} is Infinity: to force a token, set the other logits to -Infinity.`,
    );
  }
  const logprobs = new Float64Array(logits.length);
  for (let token = 0; token < logits.length; token++) logprobs[token] = logits[token] - logSumExp;
  return logprobs;
}

/** The probability of each token, in a new array: the {@link exp} of what {@link logSoftmax} gives. */
export function softmax(logits: Float32Array): Float64Array {
  const row = logSoftmax(logits);
  for (let token = 0; token < row.length; token++) row[token] = exp(row[token]);
  return row;
}
