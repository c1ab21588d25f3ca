import type { Token } from '@tokenstep/core';
import type { Work } from '@tokenstep/core/authoring';

/** A way to spell a word. It never gives a special token, but for the unknown one. */
export interface WordModel {
  tokensOf(word: string): Work<Token[]>;
  /** The text of a token, with a space in front if it begins a word. */
  textOf(token: Token): string;
}

/** The most characters that a word model tries as one piece, which bounds the work for each character of a text. */
export const LONGEST_PIECE = 256;
