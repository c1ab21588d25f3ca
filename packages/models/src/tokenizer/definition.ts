import type { Token } from '@tokenstep/core';

/** A token that is matched whole, before the rest of a text is split into words. */
export interface AddedToken {
  readonly token: Token;
  readonly text: string;
  /** Special tokens steer the model, so a user's text never makes one by default. */
  readonly special: boolean;
  /** Whether it swallows the white space before it, and after it. */
  readonly stripsBefore?: boolean;
  readonly stripsAfter?: boolean;
}

/** The parts of a tokenizer.json that turn plain text into tokens. */
export interface Pipeline {
  readonly normalizer: unknown;
  readonly pre_tokenizer: unknown;
  readonly model: unknown;
}

/** A byte-level BPE tokenizer, from either kind of file. */
export interface TokenizerDefinition {
  readonly path: string;
  readonly pipeline: Pipeline;
  readonly addedTokens: readonly AddedToken[];
  /** Set if the model wants every text to begin with it. */
  readonly bos?: Token;
  readonly stopTokens: readonly Token[];
  /** By name: `default`, and sometimes `tool_use`. */
  readonly chatTemplates: Readonly<Partial<Record<string, string>>>;
  /** `bos_token` and the like, for the template. */
  readonly namedTokens: Readonly<Partial<Record<string, string>>>;
}
