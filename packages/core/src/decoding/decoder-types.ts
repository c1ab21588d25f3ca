import type { Drafter } from '../contract/drafter';
import type { PhaseRecorder } from '../contract/phases';
import type { SampleContext, Sampler } from '../contract/sampler';
import type { SequenceOptions } from '../contract/scheduling';
import type { Token } from '../contract/token';
import type { OptionNames } from '../option-names';
import type { DraftPolicy } from './draft-length';
import type { TokenLogprobs } from './logprobs';
import type { SignalOptions, TokenSignals } from './signals';
import type { SpeculationStatistics, TokenOrigin } from './statistics';

/** How tokens are chosen, and how many a step tries for. Only the sampler changes which tokens they are. */
export interface DecodingOptions<State = undefined> {
  /** Chooses each token. Default: the highest logit, and the lowest token on a tie. */
  sampler?: Sampler<State>;
  /** Asks for each token's log-probability, with this many of the best alternatives. */
  logprobs?: number;
  /** Asks for each token's entropy and margin, and their summary over the last few tokens. */
  signals?: boolean | SignalOptions;
  /** Guesses tokens ahead, so that one step may give several. */
  drafter?: Drafter;
  /** A fixed maximum, a fixed range, or a function that makes a policy for each generation. Default: adaptive. */
  draftLength?: number | { max: number; min?: number } | (() => DraftPolicy);
  /** Told if the drafter fails. The generation goes on without it. */
  onDraftError?: (error: Error) => void;
  /**
   * Where there is no draft: lets the backend choose up to this many tokens in one call, if it can. Output and aborts then come
   * a chunk at a time, unless this is 1. Default: as many as the backend gains from, which on the CPU is 1.
   */
  greedyChunk?: number;
}

export const DECODING_OPTIONS: OptionNames<DecodingOptions> = {
  sampler: true,
  logprobs: true,
  signals: true,
  drafter: true,
  draftLength: true,
  onDraftError: true,
  greedyChunk: true,
};

/** How to make a {@link Decoder}. */
export interface DecoderOptions<State = undefined> extends DecodingOptions<State> {
  /** A step gives no token after one of these. Default: the model's. */
  stopTokens?: readonly Token[];
  /** Passed on to the drafter. */
  sequence?: SequenceOptions;
  /** Told of drafting, sampling and signals. For it to hear of the steps too, give a sequence that it watches. */
  recorder?: PhaseRecorder;
}

/** One step of a {@link Decoder}. */
export interface DecodeStep<State = undefined> {
  /** The most tokens to give. */
  maxTokens?: number;
  /**
   * For the sampler. By default `state` goes on from the last choice, and `promptLength` is the sequence's length at
   * the end of the first step's tokens.
   */
  context?: SampleContext<State>;
  /** The signals of the tokens before. By default they go on from the last choice. */
  recentSignals?: readonly TokenSignals[];
  /** The only tokens that may be chosen, such as those of a healed prompt. The step then gives one token. */
  allowed?: readonly Token[];
  /** Tokens that may not be chosen. The step then gives one token. */
  banned?: readonly Token[];
  /** Tokens to take as chosen, in place of sampling, for their log-probabilities or the sampler's state after them. */
  forced?: readonly Token[];
  /** Stops the step, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** A token that a {@link Decoder} chose. It is not in the sequence until it has been a row of a step. */
export interface Choice<State = undefined> {
  /** The token. */
  readonly token: Token;
  /** Where it came from. */
  readonly origin: TokenOrigin;
  /** The sampler's state after it. */
  readonly state?: State;
  /** Present if they were asked for. */
  readonly logprobs?: TokenLogprobs;
  /** Present if they were asked for. */
  readonly signals?: TokenSignals;
  /** The signals of each token in the window that ends with it. */
  readonly recentSignals?: readonly TokenSignals[];
}

/** The inside of the ready-made loop, for a loop of your own: it drafts, steps, samples and commits. */
export interface Decoder<State = undefined> extends Disposable {
  /**
   * Evaluates `tokens` and gives at least one token that follows them, as a lazy list: what you do not take is not
   * committed. Pass the last one that you take to the next step.
   */
  step(tokens: readonly Token[], options?: DecodeStep<State>): Promise<Iterable<Choice<State>>>;
  /** Present with a drafter. */
  readonly speculation?: SpeculationStatistics;
  /** Ends the drafter's run. The sequence stays yours. */
  dispose(): void;
}
