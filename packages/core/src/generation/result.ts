import type { Token } from '../contract/token';
import type { TokenLogprobs } from '../decoding/logprobs';
import type { TokenSignals } from '../decoding/signals';
import type { SpeculationStatistics, TokenOrigin } from '../decoding/statistics';

/**
 * `'stop'`: a stop token, a stop string, `stopWhen` or a hook. `'length'`: `maxTokens`, or a full context.
 * `'aborted'`: the signal, with `keepPartial`.
 */
export type FinishReason = 'stop' | 'length' | 'aborted';

/** The size of a generation. */
export interface Usage {
  /** Tokens in the prompt, with those of a sequence that it follows, and without one that token healing replaced. */
  readonly promptTokens: number;
  /** Those that a session or the prefix cache had already evaluated. */
  readonly reusedTokens: number;
  /** Tokens generated, without the stop token. */
  readonly completionTokens: number;
  /** Tokens that the window had dropped when the last one was chosen. */
  readonly droppedTokens: number;
  /** Messages that `dropTurns` left out. */
  readonly droppedMessages: number;
  /** Tokens that hooks put into the context. Present if there were hooks. */
  readonly injectedTokens?: number;
}

/** Generated text, and what is known of each of its tokens. */
export interface Output {
  /** In whole characters, without special tokens or a stop string. */
  readonly text: string;
  /** Without the stop token, but with the tokens that spelled a stop string. */
  readonly tokens: readonly Token[];
  /** One for each token, if `logprobs` was given. */
  readonly logprobs?: readonly TokenLogprobs[];
  /** One for each token, if `signals` or `hooks` was given. */
  readonly signals?: readonly TokenSignals[];
  /** One for each token, if there was a drafter. */
  readonly origins?: readonly TokenOrigin[];
  /** What hooks put into the context, if they did. A resumed stream's first chunk has that of the resumed tokens too. */
  readonly injected?: readonly Injection[];
}

/** Tokens that a hook put into the context. They are not among the generated ones. */
export interface Injection {
  /** How many generated tokens came before them. */
  readonly index: number;
  /** The tokens. */
  readonly tokens: readonly Token[];
}

/** A finished generation. */
export interface GenerateResult extends Output {
  /** Why it ended. */
  readonly finishReason: FinishReason;
  /** The stop token or the stop string that ended it, if one did. */
  readonly stoppedBy?: Token | string;
  /** Its size. */
  readonly usage: Usage;
  /** The seed that repeats it, if it had a sampler. */
  readonly seed?: number;
  /** Present if it had a drafter. */
  readonly speculation?: SpeculationStatistics;
}

/** What one step added to a generation, which may be nothing while text is held back. */
export interface StreamChunk extends Output {
  /** Which completion it belongs to: 0, except in `streamMany`. */
  readonly completion: number;
  /** The whole generation, on its last chunk only. */
  readonly result?: GenerateResult;
}
