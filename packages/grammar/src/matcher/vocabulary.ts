import type { Model, Token } from '@tokenstep/core';
import type { Work } from '../work';
import { MAX_PLAIN_LENGTH, plainLength } from './plain-text';
import { TokenTrie } from './token-trie';

/** A model's tokens, arranged for making masks. All of its grammars share this. */
export interface Vocabulary {
  /** The bytes of each token, the special ones too. */
  readonly bytes: readonly Uint8Array[];
  /** The text of each special token. A constraint takes those that are not its markers out of every mask. */
  readonly specials: ReadonlyMap<Token, string>;
  /** The 32-bit words in a mask, which has a spare bit after the last token. */
  readonly maskLength: number;
  readonly allTokens: TokenTrie;
  /** The tokens that are not plain text. */
  readonly otherTokens: TokenTrie;
  /** For each length, the mask of the plain tokens that have up to that many characters. */
  readonly plainMasks: readonly Uint32Array[];
  /** The tokens that can end a JSON string and go on. */
  readonly quoteTokens: readonly Token[];
}

export function* readVocabulary({ tokenizer, info }: Pick<Model, 'tokenizer' | 'info'>): Work<Vocabulary> {
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  const maskLength = (info.vocabSize >> 5) + 1;
  const plainMasks = Array.from({ length: MAX_PLAIN_LENGTH + 1 }, () => new Uint32Array(maskLength));
  const bytes: Uint8Array[] = [];
  const specials = new Map<Token, string>();
  const [spelled, others, quoteTokens]: Token[][] = [[], [], []];

  for (let token = 0; token < info.vocabSize; token++) {
    if (token % 256 === 0) yield;
    bytes[token] = tokenizer.tokenBytes(token, { skipSpecial: true });
    if (bytes[token].length === 0) {
      bytes[token] = tokenizer.tokenBytes(token);
      if (bytes[token].length === 0) continue;
      specials.set(token, decoder.decode(bytes[token]));
    }
    spelled.push(token);
    const text = decoder.decode(bytes[token]);
    const length = plainLength(text);
    if (length > 0) plainMasks[length][token >> 5] |= 1 << token;
    else others.push(token);
    if (text.slice(0, -1).includes('"')) quoteTokens.push(token);
  }
  for (let length = 1; length <= MAX_PLAIN_LENGTH; length++) {
    plainMasks[length - 1].forEach((word, index) => (plainMasks[length][index] |= word));
    yield;
  }
  const allTokens = yield* TokenTrie.of(bytes, spelled);
  const otherTokens = yield* TokenTrie.of(bytes, others);
  return { bytes, specials, maskLength, allTokens, otherTokens, plainMasks, quoteTokens };
}
