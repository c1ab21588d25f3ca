import type { ChatOptions, Message } from './chat';
import type { Token } from './token';

/** Turns text into tokens and back. */
export interface Tokenizer {
  /** Whether `encodeChat` has a template to render. Base models have none. */
  readonly hasChatTemplate: boolean;
  /** The tokens of a text. */
  encode(text: string, options?: EncodeOptions): Token[];
  /** The text of some tokens, with no clean-up of spaces. Bytes that are not UTF-8 become U+FFFD. */
  decode(tokens: ArrayLike<Token>, options?: DecodeOptions): string;
  /** The tokens of a conversation, through the chat template, ready for the model to answer. */
  encodeChat(messages: readonly Message[], options?: ChatOptions): Token[];
  /** Optional: `encode`, in slices between which the event loop has its turns. An abort rejects with its reason. */
  encodeAsync?(text: string, options?: EncodeOptions, signal?: AbortSignal): Promise<Token[]>;
  /** Optional: `encodeChat` in the same way. The template is rendered before it returns. */
  encodeChatAsync?(messages: readonly Message[], options?: ChatOptions, signal?: AbortSignal): Promise<Token[]>;
  /** The bytes that one token stands for, which may be part of a character. Do not change them. */
  tokenBytes(token: Token, options?: DecodeOptions): Uint8Array;
}

/** How to encode a text. */
export interface EncodeOptions {
  /** Whether to begin with the BOS token, where the model wants one. It is never doubled. Default: true. */
  bos?: boolean;
  /** Whether text that spells a special token becomes that token. Default: false, which is safe for users' text. */
  parseSpecial?: boolean;
  /**
   * The most tokens that are of use. A text that is sure to have more may be refused with `CONTEXT_OVERFLOW` before the
   * work is done. Otherwise all its tokens come back, so check their number too. Default: no limit.
   */
  limit?: number;
}

/** How to decode tokens. */
export interface DecodeOptions {
  /** Whether special tokens, such as BOS, are left out. Default: false. */
  skipSpecial?: boolean;
}
