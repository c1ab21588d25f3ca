import type { Token } from '@tokenstep/core';
import { invalidModel, pastLimit } from '../errors';
import { isIndex, type Settings } from '../files/settings';
import { LONGEST_PIECE, type WordModel } from './word-model';

/** BERT's WordPiece: the longest piece that fits, again and again. A word that cannot be finished is one unknown token. */
export function createWordPiece(model: Settings, special: ReadonlySet<Token>): WordModel {
  const vocabulary = model.section('vocab');
  const continuing = model.text('continuing_subword_prefix', '##');
  const longestWord = model.count('max_input_chars_per_word', 100);
  if (longestWord > LONGEST_PIECE) throw pastLimit(model.path, LONGEST_PIECE, 'characters in a word');
  const unknown = vocabulary.get(model.text('unk_token', '[UNK]'));
  if (!isIndex(unknown)) throw invalidModel(model.path, 'has an unknown token that is not in its vocabulary');

  // The pieces that may begin a word, and those that may go on with one, without their prefix.
  const [starts, continuations] = [new Map<string, Token>(), new Map<string, Token>()];
  const texts = new Map<Token, string>();
  for (const [piece, token] of Object.entries(vocabulary.values)) {
    if (!isIndex(token)) throw invalidModel(model.path, 'has a token whose id is not a whole number');
    if (special.has(token)) continue;
    const rest = piece.startsWith(continuing) ? piece.slice(continuing.length) : undefined;
    starts.set(piece, token);
    if (rest) continuations.set(rest, token);
    texts.set(token, rest ? rest : ` ${piece}`);
  }

  return {
    *tokensOf(word) {
      const isTooLong = word.length > 2 * longestWord || Array.from(word).length > longestWord;
      if (isTooLong) return [unknown];
      const tokens: Token[] = [];
      for (let start = 0, end = word.length; start < word.length;) {
        const token = (start === 0 ? starts : continuations).get(word.slice(start, end));
        if (token === undefined) {
          if (--end === start) return [unknown];
          continue;
        }
        tokens.push(token);
        [start, end] = [end, word.length];
        yield;
      }
      return tokens;
    },
    textOf: (token) => texts.get(token) ?? '',
  };
}
