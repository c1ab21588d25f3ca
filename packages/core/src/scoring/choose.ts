import type { Model } from '../contract/model';
import type { Token } from '../contract/token';
import { invalidArgument, TokenstepError } from '../errors';
import { exp } from '../numerics/elementary';
import { checkOptionNames } from '../option-names';
import { summarise, type Score } from './score';
import { scoreContinuations, SCORING_OPTIONS, type ScoringOptions } from './score-tokens';
import { splitAtSeam } from './seam';

/** How likely a model finds one of several continuations. */
export interface ContinuationScore extends Score {
  /** Its share of the probability that the continuations have together. The shares add up to 1. */
  readonly probability: number;
}

/** What {@link choose} found. */
export interface ChooseResult {
  /** The index of the likeliest continuation, and the lowest on a tie. */
  readonly best: number;
  /** One for each continuation, in the order given. */
  readonly scores: readonly ContinuationScore[];
}

/**
 * The probability of each of several continuations of one context. The context is evaluated once, and the continuations
 * step together as one batch.
 *
 * If all are text, each continuation is tokenized together with the context. Where a token spans the two, every
 * continuation is scored from before that token, so that the scores can be compared.
 *
 * @example
 * ```ts
 * import { choose, type Model } from '@tokenstep/core';
 *
 * async function isPositive(model: Model, review: string): Promise<number> {
 *   const { scores } = await choose(model, `Review: ${review}\nSentiment:`, [' positive', ' negative']);
 *   return scores[0].probability;
 * }
 * ```
 */
export async function choose(
  model: Model,
  context: string | ArrayLike<Token>,
  continuations: readonly (string | ArrayLike<Token>)[],
  options: ScoringOptions = {},
): Promise<ChooseResult> {
  checkOptionNames('choose', options, SCORING_OPTIONS);
  const given: unknown = continuations;
  if (!Array.isArray(given)) throw invalidArgument('continuations', 'an array of texts or of token lists', given);
  if (given.length === 0) throw new TokenstepError('EMPTY_INPUT', 'There are no continuations: give at least one.');

  const split = await splitAtSeam(model, context, continuations, options.signal);
  const logprobs = await scoreContinuations(model, split, options);
  const scores = split.continuations.map((tokens, index) => summarise(tokens, logprobs[index]));

  const highest = scores.reduce((most, { logprob }) => Math.max(most, logprob), -Infinity);
  if (!Number.isFinite(highest)) {
    throw new TokenstepError(
      'INVALID_LOGITS',
      `The highest log-probability of a continuation is ${highest}: check the model's weights.`,
    );
  }
  // Long continuations are too unlikely for a float, so each is measured against the best.
  const weights = scores.map(({ logprob }) => exp(logprob - highest));
  const total = weights.reduce((sum, weight) => sum + weight);
  return {
    best: scores.findIndex(({ logprob }) => logprob === highest),
    scores: scores.map((each, index) => ({ ...each, probability: weights[index] / total })),
  };
}
