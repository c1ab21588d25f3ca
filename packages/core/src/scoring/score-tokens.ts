import type { Model } from '../contract/model';
import type { SequenceOptions } from '../contract/scheduling';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { createDecoder } from '../decoding/decoder';
import { readLogprobs, type TokenLogprobs } from '../decoding/logprobs';
import { checkInteger } from '../errors';
import { REPLAY_ROWS } from '../generation/resumption';
import type { OptionNames } from '../option-names';
import { SEQUENCE_OPTIONS } from '../runtime/settings';
import type { Split } from './seam';

/** What `score` and `choose` both take. */
export interface ScoringOptions extends SequenceOptions {
  /** How many of the best alternatives to list for each token. Default: 0. */
  logprobs?: number;
  /** Stops the scoring, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export const SCORING_OPTIONS: OptionNames<ScoringOptions> = { ...SEQUENCE_OPTIONS, logprobs: true, signal: true };

/** How many continuations step together. Each holds up to `REPLAY_ROWS` whole rows of logits. */
const FORKS_AT_ONCE = 32;

/** The log-probabilities of each token but the first, as they are computed. */
export async function* scoreTokens(
  model: Model,
  tokens: readonly Token[],
  { logprobs, signal, ...scheduling }: ScoringOptions = {},
): AsyncGenerator<TokenLogprobs, void> {
  const sequence = model.createSequence(scheduling);
  try {
    yield* scoreOn(model, sequence, tokens, { logprobs, signal });
  } finally {
    sequence.dispose();
  }
}

/** The log-probabilities of every token of each continuation. The context is evaluated once, and then forked. */
export async function scoreContinuations(
  model: Model,
  { context, continuations }: Split,
  { logprobs = 0, signal, ...scheduling }: ScoringOptions,
): Promise<TokenLogprobs[][]> {
  checkInteger('logprobs', logprobs, 0);
  const root = model.createSequence(scheduling);

  async function scoreOne(tokens: readonly Token[]): Promise<TokenLogprobs[]> {
    const scores = [readLogprobs(root, context.length - 1, tokens[0], logprobs)];
    const fork = root.fork();
    try {
      for await (const each of scoreOn(model, fork, tokens, { logprobs, signal })) scores.push(each);
    } finally {
      fork.dispose();
    }
    return scores;
  }

  try {
    await root.step(context, { reductions: { topK: Math.max(1, logprobs), logSumExp: true }, signal });
    root.commit();
    const all: TokenLogprobs[][] = [];
    for (let first = 0; first < continuations.length; first += FORKS_AT_ONCE) {
      const running = continuations.slice(first, first + FORKS_AT_ONCE).map(scoreOne);
      // Every fork ends before a failure is passed on, so that none still holds pages afterwards.
      await Promise.allSettled(running);
      all.push(...(await Promise.all(running)));
    }
    return all;
  } finally {
    root.dispose();
  }
}

/** Steps `tokens` after those of `sequence`, and scores each but the first. */
async function* scoreOn(
  model: Model,
  sequence: Sequence,
  tokens: readonly Token[],
  { logprobs = 0, signal }: ScoringOptions,
): AsyncGenerator<TokenLogprobs, void> {
  const decoder = createDecoder(model, sequence, { logprobs });
  for (let next = 1; next < tokens.length;) {
    const forced = tokens.slice(next, next + REPLAY_ROWS);
    for (const choice of await decoder.step([tokens[next - 1]], { forced, signal })) {
      next++;
      yield choice.logprobs as TokenLogprobs;
    }
  }
}
