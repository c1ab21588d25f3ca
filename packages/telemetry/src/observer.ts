import type { Phase, Token, TokenOrigin, WindowSignals } from '@tokenstep/core';
import type { GenerationInfo } from './generation-info';
import type { Profile } from './profile';

/**
 * Hears of generations. Every record of one generation comes with the same `generation` object. Nothing waits for an
 * observer, and what it throws or rejects with goes to `onError` and no further.
 */
export interface Observer {
  /** A generation has begun. */
  onStart?(generation: GenerationInfo): unknown;
  /** It has spent some time in one phase. */
  onPhase?(slice: PhaseSlice, generation: GenerationInfo): unknown;
  /** It has emitted a token. */
  onToken?(token: TokenRecord, generation: GenerationInfo): unknown;
  /** It has ended, well or not. Called exactly once for each. */
  onProfile?(profile: Profile): unknown;
}

/** A stretch of time in one phase. Those of one generation come in order, and never overlap. */
export interface PhaseSlice {
  /** The phase. */
  readonly phase: Phase;
  /** When it began. */
  readonly startMs: number;
  /** When it ended, or another phase interrupted it. */
  readonly endMs: number;
}

/** An emitted token, and the latest step, which is its own unless `bannedPhrases` held it back. */
export interface TokenRecord {
  /** Its place in the output. */
  readonly index: number;
  /** The verdict on a draft in its place. */
  readonly origin: TokenOrigin;
  /** When the step was asked for. */
  readonly startMs: number;
  /** When the token was emitted. */
  readonly endMs: number;
  /** How long the step waited for the engine. */
  readonly waitMs: number;
  /** How long it held the engine. The tokens of one step all report the whole of it. */
  readonly computeMs: number;
  /** The rows of its last batch, those of other generations included. */
  readonly batchRows: number;
  /** Present if the generation has signals. */
  readonly signals?: SignalRecord;
  /** Present with `includeContent`. */
  readonly content?: TokenContent;
}

/** A token's signals, without the tokens. */
export interface SignalRecord {
  /** In nats. */
  readonly entropy: number;
  /** The log-probabilities of the two likeliest tokens. */
  readonly topLogprobs: readonly number[];
  /** The first less the second. */
  readonly margin: number;
  /** The window that ends with the token. */
  readonly window: WindowSignals;
}

/** What a token is. */
export interface TokenContent {
  /** Its id. */
  readonly token: Token;
  /** The whole characters that it completes. */
  readonly text: string;
  /** Its log-probability, if the generation has `logprobs`. */
  readonly logprob?: number;
  /** The likeliest tokens in its place, best first, as far as `logprobs` or the signals tell. */
  readonly alternatives: readonly { readonly token: Token; readonly text: string; readonly logprob: number }[];
}
