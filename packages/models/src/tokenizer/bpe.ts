import { Tokenizer as LibraryTokenizer } from '@huggingface/tokenizers';
import type { Token } from '@tokenstep/core';
import { invalidModel } from '../errors';
import { isObject } from '../files/settings';
import type { Pipeline } from './definition';
import { GPT2_WORDS, splitOn } from './word-splits';

/** Plain text to tokens and back. It does not look for added tokens. */
export interface Bpe {
  /** @param isFirst - Whether nothing comes before the text, not even an added token. */
  encode(text: string, isFirst: boolean): Token[];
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

export function createBpe(path: string, pipeline: Pipeline): Bpe {
  let library: LibraryTokenizer;
  try {
    const parts = { ...pipeline, pre_tokenizer: withExplicitPatterns(pipeline.pre_tokenizer) };
    library = new LibraryTokenizer({ ...parts, added_tokens: [], post_processor: null, decoder: null }, {});
  } catch (error) {
    throw invalidModel(path, `has a tokenizer that cannot be built (${(error as Error).message})`, error);
  }
  const { normalizer, pre_tokenizer: preTokenizer, model } = library;
  // The reference drops a byte that the vocabulary lacks before it merges, and the library only afterwards.
  const lacking = new Set([...BYTE_OF_CHARACTER.keys()].filter((byte) => library.token_to_id(byte) === undefined));
  const dropLacking = (word: string): string => Array.from(word, (byte) => (lacking.has(byte) ? '' : byte)).join('');
  return {
    encode(text) {
      const normalized = normalizer?.normalize(text) ?? text;
      const words = preTokenizer?.pre_tokenize(normalized) ?? [normalized];
      const merged = model?.encode(lacking.size > 0 && !model.unk_token ? words.map(dropLacking) : words) ?? [];
      return merged.flatMap((spelling) => library.token_to_id(spelling) ?? []);
    },
    bytesOf(token, added) {
      if (added !== undefined) return new TextEncoder().encode(added);
      const spelling = library.id_to_token(token) ?? '';
      const bytes = Array.from(spelling, (character) => BYTE_OF_CHARACTER.get(character));
      return bytes.every((byte) => byte !== undefined) ? Uint8Array.from(bytes) : new TextEncoder().encode(spelling);
    },
  };
}

/**
 * The library's built-in patterns use JavaScript's `\s` and `\d`, which differ from the reference's on U+FEFF, U+0085
 * and numerals outside ASCII. It translates a pattern that is spelled out correctly, so spell them out.
 */
export function withExplicitPatterns(step: unknown): unknown {
  if (!isObject(step)) return step;
  if (Array.isArray(step.pretokenizers))
    return { ...step, pretokenizers: step.pretokenizers.map(withExplicitPatterns) };
  if (step.type === 'Digits') return splitOn(step.individual_digits ? String.raw`\p{N}` : String.raw`\p{N}+`);
  // A prefix space must be added before the split, so that rare setting keeps the library's pattern.
  if (step.type !== 'ByteLevel' || step.use_regex === false || step.add_prefix_space) return step;
  return { type: 'Sequence', pretokenizers: [splitOn(GPT2_WORDS), { ...step, use_regex: false }] };
}
