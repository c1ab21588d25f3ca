import type { Token } from '@tokenstep/core';
import type { Work } from '@tokenstep/core/authoring';
import { isIndex, Settings } from '../files/settings';
import type { Stretch } from './added-tokens';
import type { Pipeline } from './definition';
import { ITEMS_IN_A_STEP, mergePieces, readMerges } from './merge';
import { createSplitter } from './splitter';

/** Plain text to tokens and back. It does not look for added tokens. */
export interface Bpe {
  /** Whether `encode` runs steps of the file's own choosing, which may take any time. */
  readonly needsDeadline: boolean;
  /** Adds the tokens of a text to `tokens`. */
  encode(stretch: Stretch, tokens: Token[]): Work;
  /** What the bytes of a text's tokens add up to, or undefined if that is not known without encoding it. */
  spell(stretch: Stretch): string | undefined;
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

const CHARACTER_OF_BYTE = [...BYTE_OF_CHARACTER.keys()];

/** Words recur, so the tokens of this many are kept, if they are no longer than this. */
const [CACHED_WORDS, CACHED_LENGTH] = [10_000, 64];

const WORDS_IN_A_STEP = 64;

export function createBpe(path: string, pipeline: Pipeline): Bpe {
  const model = new Settings(path, pipeline.model);
  const vocabulary = model.section('vocab');
  const [splitter, mergeWord] = [createSplitter(path, pipeline), createMerger(model, vocabulary)];
  const cache = new Map<string, Token[]>();
  const spellings = byToken(vocabulary);

  function* tokensOf(word: string): Work<Token[]> {
    const tokens = yield* mergeWord(splitter.isKnown ? yield* spellBytes(word) : Array.from(word));
    if (cache.size === CACHED_WORDS) cache.clear();
    if (word.length <= CACHED_LENGTH) cache.set(word, tokens);
    return tokens;
  }

  return {
    needsDeadline: !splitter.isKnown,
    *encode({ text }, tokens) {
      let count = 0;
      for (const word of splitter.split(text)) {
        for (const token of cache.get(word) ?? (yield* tokensOf(word))) tokens.push(token);
        if (++count % WORDS_IN_A_STEP === 0) yield;
      }
    },
    spell: ({ text }) => (splitter.isKnown ? splitter.normalize(text) : undefined),
    bytesOf(token, added) {
      if (added !== undefined) return new TextEncoder().encode(added);
      const spelling = spellings.at(token) ?? '';
      const bytes = Array.from(spelling, (character) => BYTE_OF_CHARACTER.get(character));
      return bytes.every((byte) => byte !== undefined) ? Uint8Array.from(bytes) : new TextEncoder().encode(spelling);
    },
  };
}

function createMerger(model: Settings, vocabulary: Settings): (characters: string[]) => Work<Token[]> {
  model.allowOnly('end_of_word_suffix', '');
  const ranks = new Map<string, number>();
  readMerges(model).forEach((merge, rank) => ranks.set(merge, rank));
  const tokenOf = (piece: string): Token | undefined => [vocabulary.get(piece)].find(isIndex);
  const unknown = model.has('unk_token') ? tokenOf(model.text('unk_token')) : undefined;
  const takesWholeWords = model.flag('ignore_merges', false);

  // The reference drops a byte that it has no token for before it merges.
  const isKept = (character: string): boolean => (tokenOf(character) ?? unknown) !== undefined;
  const keptBytes = new Set(CHARACTER_OF_BYTE.filter(isKept));

  return function* (characters) {
    const whole = takesWholeWords ? tokenOf(characters.join('')) : undefined;
    if (whole !== undefined) return [whole];
    const kept = characters.filter((character) => keptBytes.has(character) || isKept(character));
    const tokens: Token[] = [];
    for (const piece of yield* mergePieces(kept, (left, right) => ranks.get(`${left} ${right}`))) {
      const token = tokenOf(piece) ?? unknown;
      if (token !== undefined && tokens.push(token) % ITEMS_IN_A_STEP === 0) yield;
    }
    return tokens;
  };
}

function* spellBytes(word: string): Work<string[]> {
  const characters: string[] = [];
  for (const byte of Buffer.from(word)) if (characters.push(CHARACTER_OF_BYTE[byte]) % ITEMS_IN_A_STEP === 0) yield;
  return characters;
}

function byToken({ values }: Settings): string[] {
  const spellings: string[] = [];
  for (const spelling of Object.keys(values)) {
    const token = values[spelling];
    if (isIndex(token)) spellings[token] = spelling;
  }
  return spellings;
}
