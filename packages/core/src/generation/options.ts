import type { ChatOptions, Message } from '../contract/chat';
import type { SequenceOptions } from '../contract/scheduling';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { DECODING_OPTIONS, type DecodingOptions } from '../decoding/decoder-types';
import type { OptionNames } from '../option-names';
import { SEQUENCE_OPTIONS } from '../runtime/settings';
import type { Hook } from './hooks';
import type { StreamChunk } from './result';
import type { Telemetry } from './telemetry';

/**
 * What to generate. Give either `prompt` or `messages`. With a session or a `sequence`, give neither to go on from its
 * tokens.
 */
export interface GenerateOptions<State = undefined> extends DecodingOptions<State>, SequenceOptions {
  /** Text to continue as it is, or its tokens. With a `sequence`, it follows that sequence's tokens. */
  prompt?: string | ArrayLike<Token>;
  /** A whole conversation to answer, through the model's chat template. */
  messages?: readonly Message[];
  /** How `messages` are rendered. */
  chat?: ChatOptions;
  /**
   * A sequence of this model to go on from. On success it has the prompt and the generated tokens after its own, as if
   * one `step` and `commit` had added them. After a failure it is as it was.
   */
  sequence?: Sequence;
  /** The most tokens to generate. Default: as many as the context holds, or no limit with a `window`. */
  maxTokens?: number;
  /** No stop token is chosen until this many tokens have been generated. Every other way of stopping still applies. */
  minTokens?: number;
  /**
   * Takes the last token off the prompt, and makes the first generated token begin with the same text, which the output
   * then leaves out. It is for a prompt that may end in the middle of a token. A grammar refuses it.
   */
  tokenHealing?: boolean;
  /** Wins over the sampler's seed. If neither is given, one is drawn and reported in the result. */
  seed?: number;
  /** Strings that end the text, and are left out of it. They may spell special tokens. */
  stop?: string | readonly string[];
  /** Tokens that end the text, besides the model's. */
  stopTokens?: readonly Token[];
  /** Makes the model's own stop tokens ordinary ones. */
  ignoreEos?: boolean;
  /**
   * Asked after each token, with the text and the tokens so far, or with `collect: false` only that token's. True ends
   * the text there.
   */
  stopWhen?: (soFar: { readonly text: string; readonly tokens: readonly Token[] }) => boolean;
  /** Phrases that may not appear. When one does, the generation goes back to where it began and chooses otherwise. */
  bannedPhrases?: readonly string[];
  /**
   * Tokens that this same request has already generated. The stream goes on after them, and the result is that of the
   * whole generation.
   */
  resume?: ArrayLike<Token>;
  /** Generates past the end of the context, by dropping old tokens. */
  window?: boolean | WindowOptions;
  /** Drops the oldest whole turns of `messages`, and never a system message, until the prompt leaves room to answer. */
  dropTurns?: boolean | DropTurnsOptions;
  /**
   * False leaves `text`, `tokens` and their kin out of the result, so that an endless stream needs no more memory.
   * `'text'` keeps those two, and leaves log-probabilities, signals and origins to the chunks.
   */
  collect?: boolean | 'text';
  /** Called with each chunk, and awaited. If it throws, the generation fails. */
  onChunk?: (chunk: StreamChunk) => void | Promise<void>;
  /**
   * They may stop the generation or inject text, and they turn `signals` on. A function makes a hook for each
   * generation, which is how one keeps state.
   */
  hooks?: readonly (Hook | (() => Hook))[];
  /** Where to report the generation. Default: nowhere. */
  telemetry?: Telemetry;
  /** Stops the generation, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Makes an abort finish with `'aborted'`, and makes a session or a sequence keep what came before an abort or a break. */
  keepPartial?: boolean;
}

/** The names of the options that `generate` and `stream` take. */
export const GENERATE_OPTIONS: OptionNames<GenerateOptions> = {
  prompt: true,
  messages: true,
  chat: true,
  sequence: true,
  maxTokens: true,
  minTokens: true,
  tokenHealing: true,
  seed: true,
  stop: true,
  stopTokens: true,
  ignoreEos: true,
  stopWhen: true,
  bannedPhrases: true,
  resume: true,
  window: true,
  dropTurns: true,
  collect: true,
  onChunk: true,
  hooks: true,
  telemetry: true,
  signal: true,
  keepPartial: true,
  ...DECODING_OPTIONS,
  ...SEQUENCE_OPTIONS,
};

/** A sliding window. When it is full, it keeps a prefix and the newest half of the rest, and evaluates them afresh. */
export interface WindowOptions {
  /** The most tokens that the model sees. Default: its context. */
  size?: number;
  /** The tokens at the start that are never dropped, such as a system prompt's. Default: 4. */
  keep?: number;
}

/** How many turns to drop. */
export interface DropTurnsOptions {
  /** The room to leave for the answer, in tokens. Default: a quarter of the context, or `maxTokens` if that is less. */
  reserve?: number;
}

/** What to generate several completions of. */
export interface GenerateManyOptions<State = undefined> extends Omit<GenerateOptions<State>, 'resume' | 'sequence'> {
  /** How many. */
  n: number;
}
