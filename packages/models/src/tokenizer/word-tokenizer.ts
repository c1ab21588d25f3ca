// The tokenizers of encoders. Each cuts a text into words, and then spells each word with pieces of its vocabulary.
import type { Token } from '@tokenstep/core';
import { unsupportedModel } from '../errors';
import { Settings } from '../files/settings';
import type { Bpe } from './bpe';
import type { Pipeline, TokenizerDefinition } from './definition';
import { createUnigram } from './unigram';
import { createWordPiece } from './word-piece';
import { createWordSplitter } from './word-steps';

const MODELS = new Map([
  ['WordPiece', createWordPiece],
  ['Unigram', createUnigram],
]);

export const WORD_MODEL_TYPES = [...MODELS.keys()];

/** Words recur, so the tokens of this many are kept, if they are no longer than this. */
const [CACHED_WORDS, CACHED_LENGTH] = [10_000, 64];
const WORDS_IN_A_STEP = 64;

const utf8 = new TextEncoder();

/** Undefined for a vocabulary of another kind. */
export function createWordTokenizer({ path, addedTokens }: TokenizerDefinition, pipeline: Pipeline): Bpe | undefined {
  const settings = new Settings(path, pipeline.model);
  const special = new Set(addedTokens.filter((added) => added.special).map(({ token }) => token));
  const model = MODELS.get(settings.text('type'))?.(settings, special);
  if (!model) return undefined;
  const normalized = addedTokens.find((added) => added.isNormalized && !added.special);
  if (normalized) {
    const feature = `the added token '${normalized.text}', found in normalised text`;
    throw unsupportedModel(path, feature, 'use a model whose added tokens have normalized = false');
  }
  const wordsOf = createWordSplitter(path, pipeline);
  const cache = new Map<string, Token[]>();

  const remember = (word: string, tokens: Token[]): Token[] => {
    if (cache.size === CACHED_WORDS) cache.clear();
    if (word.length <= CACHED_LENGTH) cache.set(word, tokens);
    return tokens;
  };

  return {
    needsDeadline: false,
    spell: () => undefined,
    *encode(stretch, tokens) {
      let count = 0;
      for (const word of wordsOf(stretch)) {
        for (const token of cache.get(word) ?? remember(word, yield* model.tokensOf(word))) tokens.push(token);
        if (++count % WORDS_IN_A_STEP === 0) yield;
      }
    },
    bytesOf: (token, added) => utf8.encode(added ?? model.textOf(token)),
  };
}
