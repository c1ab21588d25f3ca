import type { Token } from '@tokenstep/core';
import { invalidModel, pastLimit } from '../errors';
import { isIndex, isText, type Settings } from '../files/settings';
import { ITEMS_IN_A_STEP } from './merge';
import { SPACE } from './sentence-piece';
import { LONGEST_PIECE, type WordModel } from './word-model';

/** How much less than the rarest piece an unknown character scores. */
const UNKNOWN_PENALTY = 10;

function isScoredPiece(item: unknown): item is [piece: string, score: number] {
  return Array.isArray(item) && isText(item[0]) && Number.isFinite(item[1]);
}

/** SentencePiece's Unigram: of all the ways to cut a word into pieces, the one whose scores have the highest sum. */
export function createUnigram(model: Settings, special: ReadonlySet<Token>): WordModel {
  model.allowOnly('byte_fallback', false);
  const pieces = model.list('vocab', isScoredPiece);
  const unknown = model.get('unk_id');
  if (!isIndex(unknown) || unknown >= pieces.length) throw invalidModel(model.path, 'has no unknown token');

  const tokenOfPiece = new Map<string, Token>();
  let [longest, lowestScore] = [0, Infinity];
  for (const [token, [piece, score]] of pieces.entries()) {
    if (!special.has(token)) tokenOfPiece.set(piece, token);
    [longest, lowestScore] = [Math.max(longest, piece.length), Math.min(lowestScore, score)];
  }
  if (longest > LONGEST_PIECE) throw pastLimit(model.path, LONGEST_PIECE, 'characters in a piece');

  return {
    *tokensOf(word) {
      // For each length of the word's start: the best sum of scores, and the last piece on the way to it.
      const best = new Float64Array(word.length + 1).fill(-Infinity, 1);
      const [lastStart, lastToken] = [new Int32Array(word.length + 1), new Int32Array(word.length + 1)];
      const offer = (start: number, end: number, token: Token, score: number): void => {
        if (best[start] + score <= best[end]) return;
        [best[end], lastStart[end], lastToken[end]] = [best[start] + score, start, token];
      };
      let [start, count] = [0, 0];
      for (const character of word) {
        const next = start + character.length;
        for (let end = next; end <= Math.min(word.length, start + longest); end++) {
          const token = tokenOfPiece.get(word.slice(start, end));
          if (token !== undefined) offer(start, end, token, pieces[token][1]);
        }
        if (!tokenOfPiece.has(character)) offer(start, next, unknown, lowestScore - UNKNOWN_PENALTY);
        start = next;
        if (++count % ITEMS_IN_A_STEP === 0) yield;
      }

      const tokens: Token[] = [];
      for (let end = word.length; end > 0; end = lastStart[end]) {
        // A run of unknown characters is one token.
        if (lastToken[end] !== unknown || tokens.at(-1) !== unknown) tokens.push(lastToken[end]);
      }
      return tokens.reverse();
    },
    textOf: (token) => pieces.at(token)?.[0].replaceAll(SPACE, ' ') ?? '',
  };
}
