import type { Token } from '@tokenstep/core';
import type { OptionNames } from '@tokenstep/core/authoring';
import type { DrawOptions } from './compose';
import type { Processor } from './processor';
import type { DryOptions } from './processors/dry';
import type { XtcOptions } from './processors/truncation';

/** The usual controls, listed in the order in which they act. Each is off unless it is given. */
export interface SamplerOptions extends DrawOptions {
  /** Added to the logits of some tokens. -Infinity masks one. */
  logitBias?: Readonly<Record<Token, number>> | ReadonlyMap<Token, number>;
  /** Divides a positive logit, and multiplies a negative one, of a token that has appeared. 1 is off. */
  repeatPenalty?: number;
  /** Subtracted for each time that a token has appeared. */
  frequencyPenalty?: number;
  /** Subtracted if a token has appeared at all. */
  presencePenalty?: number;
  /** The three penalties see only this many of the last tokens. Default: all. */
  penaltyLastN?: number;
  /** Whether they see the prompt. Default: true. */
  penalizePrompt?: boolean;
  /** Penalises a token that would extend a repeat. */
  dry?: DryOptions;
  /** No run of this many tokens appears twice. */
  noRepeatNgram?: number;
  /** No stop token comes before this many tokens. */
  minTokens?: number;
  /** Processors of your own. They see the logits before any temperature or truncation. */
  processors?: readonly Processor[];
  /** The only tokens that may be chosen. */
  allowedTokens?: Iterable<Token>;
  /** Divides the logits. 0 chooses the best token, and turns off everything below. Default: 1. */
  temperature?: number;
  /** Keeps the tokens within this many standard deviations of the best logit. */
  topNSigma?: number;
  /** Keeps this many of the best tokens. */
  topK?: number;
  /** Keeps the fewest best tokens that hold this share of the probability. */
  topP?: number;
  /** Keeps the tokens that are at least this many times as likely as the best. */
  minP?: number;
  /** Keeps the most typical tokens that hold this share of the probability. */
  typicalP?: number;
  /** Now and then drops the likeliest tokens. */
  xtc?: XtcOptions;
}

/** The names of the options that `createSampler` takes. */
export const SAMPLER_OPTIONS: OptionNames<SamplerOptions> = {
  logitBias: true,
  repeatPenalty: true,
  frequencyPenalty: true,
  presencePenalty: true,
  penaltyLastN: true,
  penalizePrompt: true,
  dry: true,
  noRepeatNgram: true,
  minTokens: true,
  processors: true,
  allowedTokens: true,
  temperature: true,
  topNSigma: true,
  topK: true,
  topP: true,
  minP: true,
  typicalP: true,
  xtc: true,
  seed: true,
  mirostat: true,
};
