import type { Token } from './token';

/** Chooses the next token from a row of logits. */
export interface Sampler<State = undefined> {
  /** A pure function of its arguments. `history` is every token before the one being chosen. */
  sample(logits: Float32Array, history: readonly Token[], context?: SampleContext<State>): Token;
  /** Only for state that the history does not give. It is immutable JSON, and the loop owns it. */
  readonly initialState?: State;
  /** The state after `token` was chosen from `logits`. */
  advance?(state: State, token: Token, logits: Float32Array): State;
}

/** What a sampler may know besides the logits and the history. */
export interface SampleContext<State = undefined> {
  /** How many tokens of the history are the prompt. */
  readonly promptLength?: number;
  /** Which of several completions of one prompt this is, from 0. */
  readonly completion?: number;
  /** The sampler's own state. */
  readonly state?: State;
}
