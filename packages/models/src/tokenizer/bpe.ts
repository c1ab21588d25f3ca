import type { Token } from '@tokenstep/core';
import { isIndex, Settings } from '../files/settings';
import type { Pipeline } from './definition';
import { mergePieces, readMerges } from './merge';
import { createSplitter } from './splitter';

/** Plain text to tokens and back. It does not look for added tokens. */
export interface Bpe {
  /** Whether `encode` runs steps of the file's own choosing, which may take any time. */
  readonly needsDeadline: boolean;
  /** `isFirst` is whether nothing comes before the text, not even an added token. */
  readonly encode: (text: string, isFirst: boolean) => Token[];
  /** What the bytes of a text's tokens add up to, or undefined if that is not known without encoding it. */
  spell(text: string, isFirst: boolean): string | undefined;
  /** Empty for a token that the vocabulary lacks. An added token comes with its text. */
  bytesOf(token: Token, added?: string): Uint8Array;
}

/**
 * A byte-level vocabulary spells each byte with a printable character: its own in Latin-1, or else the next free one
 * from U+0100.
 */
export const BYTE_OF_CHARACTER = new Map<string, number>();
for (let byte = 0, free = 0x100; byte < 256; byte++) {
  const isPrintable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte !== 0xad);
  BYTE_OF_CHARACTER.set(String.fromCharCode(isPrintable ? byte : free++), byte);
}

/** Words recur, so the tokens of this many are kept, if they are no longer than this. */
const [CACHED_WORDS, CACHED_LENGTH] = [10_000, 64];

export function createBpe(path: string, pipeline: Pipeline): Bpe {
  const model = new Settings(path, pipeline.model);
  const vocabulary = model.section('vocab');
  const [splitter, mergeWord] = [createSplitter(path, pipeline), createMerger(model, vocabulary)];
  const cache = new Map<string, Token[]>();
  const spellings = byToken(vocabulary);

  function tokensOf(word: string): Token[] {
    let tokens = cache.get(word);
    if (tokens) return tokens;
    tokens = mergeWord(word);
    if (cache.size === CACHED_WORDS) cache.clear();
    if (word.length <= CACHED_LENGTH) cache.set(word, tokens);
    return tokens;
  }

  return {
    needsDeadline: !splitter.isKnown,
    encode: (text) => splitter.split(text).flatMap(tokensOf),
    spell: (text) => (splitter.isKnown ? splitter.normalize(text) : undefined),
    bytesOf(token, added) {
      if (added !== undefined) return new TextEncoder().encode(added);
      const spelling = spellings.at(token) ?? '';
      const bytes = Array.from(spelling, (character) => BYTE_OF_CHARACTER.get(character));
      return bytes.every((byte) => byte !== undefined) ? Uint8Array.from(bytes) : new TextEncoder().encode(spelling);
    },
  };
}

function createMerger(model: Settings, vocabulary: Settings): (word: string) => Token[] {
  model.allowOnly('end_of_word_suffix', '');
  const ranks = new Map<string, number>();
  readMerges(model).forEach((merge, rank) => ranks.set(merge, rank));
  const tokenOf = (piece: string): Token | undefined => [vocabulary.get(piece)].find(isIndex);
  const unknown = model.has('unk_token') ? tokenOf(model.text('unk_token')) : undefined;
  const takesWholeWords = model.flag('ignore_merges', false);

  return (word) => {
    const whole = takesWholeWords ? tokenOf(word) : undefined;
    if (whole !== undefined) return [whole];
    // The reference drops a byte that it has no token for before it merges.
    const kept = Array.from(word, (byte) => ((tokenOf(byte) ?? unknown) === undefined ? '' : byte)).join('');
    const pieces = mergePieces(kept, (left, right) => ranks.get(`${left} ${right}`));
    return pieces.flatMap((piece) => tokenOf(piece) ?? unknown ?? []);
  };
}

function byToken({ values }: Settings): string[] {
  const spellings: string[] = [];
  for (const spelling of Object.keys(values)) {
    const token = values[spelling];
    if (isIndex(token)) spellings[token] = spelling;
  }
  return spellings;
}
