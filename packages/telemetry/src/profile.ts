import type { FinishReason, Phase, SpeculationStatistics } from '@tokenstep/core';
import type { GenerationInfo } from './generation-info';

/** Where one generation's time went, and how it ended. Without `includeContent` its size does not grow with the text. */
export interface Profile {
  /** Which generation it was. */
  readonly generation: GenerationInfo;
  /** Whether it gave a result. */
  readonly succeeded: boolean;
  /** `'aborted'` also covers a stream that its reader left. */
  readonly finishReason: FinishReason | 'error';
  /** The `code` of a `TokenstepError` that it threw, or the `name` of another error. */
  readonly errorType?: string;
  /** The seed that repeats it, if it had a sampler. */
  readonly seed?: number;
  /** The phases that it entered, in the order of their first call. */
  readonly phases: Readonly<Partial<Record<Phase, PhaseTotals>>>;
  /** From its start to its end. */
  readonly totalMs: number;
  /** What the phases leave of that. */
  readonly otherMs: number;
  /** The time that it waited for its model's engine. */
  readonly waitMs: number;
  /** The time that its batches held the engine. */
  readonly holdMs: number;
  /** From its start to its first emitted token, if there was one. */
  readonly timeToFirstTokenMs?: number;
  /** The times between emitted tokens, if there were two or more. */
  readonly interTokenMs?: Spread;
  /** Tokens in the prompt. */
  readonly promptTokens: number;
  /** Those that a session or the prefix cache had already evaluated. */
  readonly reusedTokens: number;
  /** Tokens that it emitted, which resumed ones are not. */
  readonly emittedTokens: number;
  /** Those that stand: all if it gave a result or `keepPartial` kept them, and otherwise none. */
  readonly committedTokens: number;
  /** Tokens that hooks put into the context. */
  readonly injectedTokens: number;
  /** The size of its session, if it had one. */
  readonly sessionTokens?: { readonly before: number; readonly after: number };
  /** Present if it had a drafter. `errorType` is set if that failed. */
  readonly speculation?: Omit<SpeculationStatistics, 'error'> & { readonly errorType?: string };
  /** Present with `includeContent`. An error's message counts as content, since it may quote some. */
  readonly content?: { readonly prompt: string; readonly output: string; readonly errorMessage?: string };
}

/** All the calls of one phase. For prefill, decode and verify a call is a batch, and for the queue a wait for one. */
export interface PhaseTotals {
  /** Their time, less that of phases inside them. */
  readonly ms: number;
  /** How many began. */
  readonly callsAttempted: number;
  /** How many ended well. */
  readonly callsCompleted: number;
  /** The tokens that they were given. */
  readonly tokensAttempted: number;
  /** Those of the calls that ended well, which is a lower bound on the tokens done. */
  readonly tokensCompleted: number;
  /** Whether a call failed that may have done some of its tokens. */
  readonly isProgressUnknown: boolean;
}

/** How some durations are spread. A percentile is one of the durations, at most 5% above the true one. */
export interface Spread {
  /** How many there were. */
  readonly count: number;
  /** The shortest. */
  readonly min: number;
  /** Their mean. */
  readonly mean: number;
  /** Their median. */
  readonly p50: number;
  /** Their 90th percentile. */
  readonly p90: number;
  /** Their 99th percentile. */
  readonly p99: number;
  /** The longest. */
  readonly max: number;
}
