import type { Token } from '../contract/token';

/** `'stop'`: the model chose a stop token. `'length'`: `maxTokens` was reached, or the context is full. */
export type FinishReason = 'stop' | 'length';

/** The size of a generation. */
export interface Usage {
  /** Tokens in the prompt. */
  readonly promptTokens: number;
  /** Tokens generated, without the stop token. */
  readonly completionTokens: number;
}

/** A finished generation. */
export interface GenerateResult {
  /** The generated text, without special tokens. */
  readonly text: string;
  /** The generated tokens, without the stop token. */
  readonly tokens: readonly Token[];
  /** Why it ended. */
  readonly finishReason: FinishReason;
  /** Its size. */
  readonly usage: Usage;
}

/** A piece of a generation. The chunks' texts and tokens add up to the result's. */
export interface StreamChunk {
  /** New text, in whole characters. It may be empty. */
  readonly text: string;
  /** New tokens. */
  readonly tokens: readonly Token[];
  /** The whole generation, on the last chunk only. */
  readonly result?: GenerateResult;
}
