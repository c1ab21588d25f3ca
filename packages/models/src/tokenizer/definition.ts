import type { SpecialTokens, Token } from '@tokenstep/core';
import type { Framing } from './framing';

export const KNOWN_KINDS = 'use a model with byte-level BPE, or SentencePiece BPE with byte fallback';

/** A token that is matched whole, before the rest of a text is split into words. */
export interface AddedToken {
  readonly token: Token;
  readonly text: string;
  /** Special tokens steer the model, so a user's text never makes one by default. */
  readonly special: boolean;
  /** Whether it swallows the white space before it, and after it. */
  readonly stripsBefore?: boolean;
  readonly stripsAfter?: boolean;
  /** Whether it is looked for after the normaliser has run. Only WordPiece and Unigram vocabularies say. */
  readonly isNormalized?: boolean;
}

/** Byte-level BPE, WordPiece or Unigram: the parts of a tokenizer.json that turn plain text into tokens. */
export interface Pipeline {
  readonly normalizer: unknown;
  readonly pre_tokenizer: unknown;
  readonly model: unknown;
}

/** SentencePiece's BPE, with byte fallback. */
export interface SentencePiece {
  /** By token. Empty for one that merges never make. */
  readonly pieces: readonly string[];
  /** GGUF has a score for each piece, highest first. tokenizer.json lists pairs, with a space between. */
  readonly order: { readonly scores: readonly number[] } | { readonly merges: readonly string[] };
  /**
   * Which stretches between added tokens get a space in front: all, those that lack one, the one at the very start if
   * it lacks one, or none.
   */
  readonly prefix: 'always' | 'missing' | 'first' | 'never';
  /** Whether each space starts a word that is merged on its own. */
  readonly splits: boolean;
  readonly unknown?: Token;
}

/** A tokenizer, from either kind of file. */
export interface TokenizerDefinition {
  readonly path: string;
  readonly pipeline: Pipeline | SentencePiece;
  readonly addedTokens: readonly AddedToken[];
  /** Tokens that are special although their file does not say so. They have no part in the fingerprint. */
  readonly mistyped?: readonly AddedToken[];
  /** Set if the model wants every text to begin with it. */
  readonly bos?: Token;
  readonly stopTokens: readonly Token[];
  readonly specialTokens?: SpecialTokens;
  /** Reads the special tokens around a text to embed. Generation never asks, and so cannot fail on them. */
  readonly framing?: () => Framing;
  /** By name: `default`, and sometimes `tool_use`. */
  readonly chatTemplates: Readonly<Partial<Record<string, string>>>;
  /** `bos_token` and the like, for the template. */
  readonly namedTokens: Readonly<Partial<Record<string, string>>>;
}
