import type { Token } from '@tokenstep/core';
import type { Stretch } from './added-tokens';
import type { Bpe } from './bpe';
import type { SentencePiece } from './definition';
import { ITEMS_IN_A_STEP, mergePieces, type MergeRank } from './merge';

/** How a piece spells a space. */
export const SPACE = '\u2581';

const utf8 = new TextEncoder();

/** The byte that a piece such as `<0x0A>` stands for. */
export function byteOfPiece(piece: string): number | undefined {
  return /^<0x[0-9A-F]{2}>$/.test(piece) ? parseInt(piece.slice(3, 5), 16) : undefined;
}

/** BPE over characters. One that has no piece is spelled with the pieces of its bytes. */
export function createSentencePiece(vocabulary: SentencePiece): Bpe {
  const { pieces, prefix, splits, unknown } = vocabulary;
  const tokenOfPiece = new Map<string, Token>();
  const tokenOfByte = new Map<number, Token>();
  pieces.forEach((piece, token) => {
    const byte = byteOfPiece(piece);
    if (byte !== undefined) tokenOfByte.set(byte, token);
    else if (piece !== '') tokenOfPiece.set(piece, token);
  });
  const rankOf = mergeRank(vocabulary, tokenOfPiece);

  function tokensOf(piece: string): Token[] {
    const token = tokenOfPiece.get(piece);
    if (token !== undefined) return [token];
    const bytes = Array.from(utf8.encode(piece), (byte) => tokenOfByte.get(byte));
    return bytes.every((byte) => byte !== undefined) ? bytes : [unknown ?? []].flat();
  }

  function mark({ text, isFirst }: Stretch): string {
    const marked = text.replaceAll(' ', SPACE);
    const isWanted = prefix === 'missing' || (prefix === 'first' && isFirst);
    return prefix === 'always' || (isWanted && !marked.startsWith(SPACE)) ? SPACE + marked : marked;
  }

  const unmark = (text: string): string => text.replaceAll(SPACE, ' ');
  return {
    needsDeadline: false,
    spell: (stretch) => (tokenOfByte.size === 256 ? unmark(mark(stretch)) : undefined),
    *encode(stretch, tokens) {
      const marked = mark(stretch);
      let last: Token | undefined;
      for (const word of splits ? marked.split(/(?=\u2581)/) : [marked]) {
        for (const piece of yield* mergePieces(Array.from(word), rankOf)) {
          for (const token of tokensOf(piece)) {
            // A run of unknown characters is one token.
            const isRepeated = token === unknown && last === unknown;
            last = token;
            if (!isRepeated && tokens.push(token) % ITEMS_IN_A_STEP === 0) yield;
          }
        }
      }
    },
    bytesOf(token, added) {
      const piece = added ?? pieces.at(token) ?? '';
      const byte = byteOfPiece(piece);
      return byte === undefined ? utf8.encode(unmark(piece)) : Uint8Array.of(byte);
    },
  };
}

function mergeRank({ order }: SentencePiece, tokenOfPiece: ReadonlyMap<string, Token>): MergeRank {
  if ('scores' in order) {
    return (left, right) => {
      const token = tokenOfPiece.get(left + right);
      return token === undefined ? undefined : -order.scores[token];
    };
  }
  const ranks = new Map(order.merges.map((merge, rank) => [merge, rank]));
  // A merge may lead to a special token, which no text is to make.
  return (left, right) => (tokenOfPiece.has(left + right) ? ranks.get(`${left} ${right}`) : undefined);
}
