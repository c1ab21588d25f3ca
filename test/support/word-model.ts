import type { Model, Tokenizer } from '@tokenstep/core';
import { decodeTokens } from '@tokenstep/core/authoring';
import { scriptedBackend, STOP_TOKEN, type ScriptedOptions } from '@tokenstep/core/testing';
import { seededRandom } from '../../packages/core/src/testing/random';

/** Tokens 1 and up stand for these. The last two end and begin inside the character é. */
export const WORDS = ['ab', 'abc', 'ba', 'bb', 'ca', ' a', ' b', 'a\xc3', '\xa9b'];

export const wordToken = (word: string) => WORDS.indexOf(word) + 1;

const bytesOf = (token: number) => Buffer.from(WORDS[token - 1] ?? String.fromCharCode(token), 'latin1');

/** Takes the longest word at each place, and otherwise a byte. */
const tokenizer: Tokenizer = {
  hasChatTemplate: false,
  encode(text) {
    const pieces = Buffer.from(text)
      .toString('latin1')
      .match(new RegExp(`${WORDS.toSorted((a, b) => b.length - a.length).join('|')}|[^]`, 'g'));
    return (pieces ?? []).map((piece) => wordToken(piece) || piece.charCodeAt(0));
  },
  encodeChat: (messages) => tokenizer.encode(messages.map(({ content }) => content).join('')),
  decode: (tokens, options) => decodeTokens(tokenizer, tokens, options),
  tokenBytes: (token, options) =>
    token === STOP_TOKEN ? Buffer.from(options?.skipSpecial ? '' : 'a.') : bytesOf(token),
};

function babbleInWords(history: readonly number[]) {
  const random = seededRandom(history.reduce((hash, token) => Math.imul(hash, 31) + token, 7));
  const row = Array(257).fill(-30);
  for (const token of [...WORDS.map(wordToken), 97, 98, 99, 32, STOP_TOKEN]) row[token] = random(3000) / 1000;
  return row;
}

/** A scripted model with a tokenizer of a user's own, in which some tokens are the start of others. */
export async function wordModel(options?: ScriptedOptions): Promise<Model> {
  return { ...(await scriptedBackend({ script: babbleInWords, ...options }).load('any')), tokenizer };
}
