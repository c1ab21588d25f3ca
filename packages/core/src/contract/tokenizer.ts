import type { ChatOptions, Message } from './chat';
import type { FramedText } from './retrieval';
import type { Token } from './token';

/** Turns text into tokens and back. */
export interface Tokenizer {
  /** Whether `encodeChat` has a template to render. Base models have none. */
  readonly hasChatTemplate: boolean;
  /** The special tokens, by role. Every tokenizer that is read from a model's files has this. */
  readonly specialTokens?: SpecialTokens;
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
  /**
   * Optional: puts the special tokens that the model expects, such as `[CLS]` and `[SEP]`, around the tokens of a text to
   * embed or of a pair to score. Encode those with `bos: false`.
   */
  frame?(first: readonly Token[], second?: readonly Token[]): FramedText;
  /** The bytes that one token stands for, which may be part of a character. Do not change them. */
  tokenBytes(token: Token, options?: DecodeOptions): Uint8Array;
}

/** The token that plays each role. A role that the vocabulary lacks is left out, and one token may play several. */
export interface SpecialTokens {
  /** Begins a text. A model may have one and yet not want it: `encode` adds it where it is wanted. */
  readonly bos?: Token;
  /** Ends a text. In many chat models it ends a turn. */
  readonly eos?: Token;
  /** Ends a turn of a chat. In a vocabulary with no such token, it may be the end of a text. */
  readonly endOfTurn?: Token;
  /** Ends a message that waits for a tool's result. */
  readonly endOfMessage?: Token;
  /** Pads the shorter texts of a batch in training. */
  readonly pad?: Token;
  /** Stands for text that the vocabulary cannot spell. */
  readonly unknown?: Token;
  /** Separates the two texts of a pair. */
  readonly separator?: Token;
  /** Stands for a token that the model is to guess. */
  readonly mask?: Token;
  /** Fill in the middle: comes before the text that precedes the gap. */
  readonly fimPrefix?: Token;
  /** Fill in the middle: comes before the text that follows the gap. */
  readonly fimSuffix?: Token;
  /** Fill in the middle: asks for the text of the gap. */
  readonly fimMiddle?: Token;
  /** Fill in the middle: pads an example, and so may end the gap. */
  readonly fimPad?: Token;
  /** Fill in the middle: comes before the name of a repository. */
  readonly fimRepository?: Token;
  /** Fill in the middle: comes before each file of a repository. */
  readonly fimFileSeparator?: Token;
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
