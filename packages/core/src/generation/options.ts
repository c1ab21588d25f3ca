import type { ChatOptions, Message } from '../contract/chat';
import type { Sampler } from '../contract/sampler';
import type { Token } from '../contract/token';

/** What to generate. Give either `prompt` or `messages`. */
export interface GenerateOptions<State = undefined> {
  /** Text to continue as it is, or its tokens. */
  prompt?: string | ArrayLike<Token>;
  /** A conversation to answer, through the model's chat template. */
  messages?: readonly Message[];
  /** How `messages` are rendered. */
  chat?: ChatOptions;
  /** The most tokens to generate. Default: as many as the context holds. */
  maxTokens?: number;
  /** Chooses each token. Default: the highest logit, and the lowest token on a tie. */
  sampler?: Sampler<State>;
  /** Stops the generation, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}
