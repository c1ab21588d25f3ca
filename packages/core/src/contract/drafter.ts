import type { Model } from './model';
import type { SampleContext, Sampler } from './sampler';
import type { SequenceOptions } from './scheduling';
import type { Sequence } from './sequence';
import type { Token } from './token';

/**
 * Guesses the tokens that come next, so that one step can verify several. No guess can change the result. If a drafter
 * throws or guesses a token outside the vocabulary, that is reported and the generation goes on without it.
 *
 * @example
 * ```ts
 * import type { Drafter } from '@tokenstep/core';
 *
 * // Whatever followed the last token the time before.
 * const echo: Drafter = {
 *   draft({ history, maxTokens }) {
 *     const before = history.lastIndexOf(history[history.length - 1], -2);
 *     return before < 0 ? [] : history.slice(before + 1, before + 1 + maxTokens);
 *   },
 * };
 * ```
 */
export interface Drafter<Run = unknown> {
  /** What telemetry calls it. */
  readonly name?: string;
  /** The guess, or `[]` when it has no confident one. `run` is what `start` gave. */
  draft(request: DraftRequest, run: Run): ArrayLike<Token> | Promise<ArrayLike<Token>>;
  /** Makes whatever one generation needs. Generations that run at the same time each get their own. */
  start?(setup: DraftSetup): Run | Promise<Run>;
  /** Frees what `start` made. */
  dispose?(run: Run): void;
  /** Throws if it can never draft for this model. Unlike the others' errors, this one reaches the caller. */
  check?(model: Model): void;
}

/** What a drafter is told once for each generation. */
export interface DraftSetup {
  /** The model that verifies. */
  readonly model: Model;
  /** Its sampler. A drafter that uses it too shares its noise, and so guesses right more often. */
  readonly sampler?: Sampler<unknown>;
  /** The options of its sequence, for a drafter that has sequences of its own. */
  readonly sequence?: SequenceOptions;
  /** Forks its sequence onto the prediction head, if it has one. During `draft`, the fork lacks the history's last token. */
  readonly forkHead?: Sequence['forkHead'];
}

/** What a drafter is told for each guess. */
export interface DraftRequest {
  /** Every token before the first to be guessed. */
  readonly history: readonly Token[];
  /** How many of them are as in this run's last request, so that a drafter need read only the rest. */
  readonly unchanged: number;
  /** The most tokens worth guessing, at least 1. Any more are dropped. */
  readonly maxTokens: number;
  /** What the sampler will be given for the first of them. */
  readonly context: SampleContext<unknown>;
  /** The generation's signal. */
  readonly signal?: AbortSignal;
}
