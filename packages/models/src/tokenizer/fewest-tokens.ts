import type { Work } from '@tokenstep/core/authoring';
import type { Bpe } from './bpe';
import { ITEMS_IN_A_STEP } from './merge';

export type LowerBound = (text: string, enough: number) => Work<number>;

const TABLE_BITS = 22;

/** A match is followed this far, and is then taken to be of the longest token. */
const MAX_MATCH = 128;

const hashed = (hash: number, byte: number): number => Math.imul(hash + byte + 1, 0x9e3779b1);
const slotOf = (hash: number): number => hash >>> (32 - TABLE_BITS);

/**
 * A lower bound on the tokens that spell a text, which stops counting once it is past `enough`. No token reaches further
 * than the text goes on like the start of some token. Those starts are kept as hashes, whose collisions only lower the
 * bound. A byte that has no token of its own may be dropped, so it is left out on both sides.
 */
export function* fewestTokens(bpe: Bpe, vocabSize: number): Work<LowerBound> {
  const spellings: Uint8Array[] = [];
  while (spellings.length < vocabSize) if (spellings.push(bpe.bytesOf(spellings.length)) % ITEMS_IN_A_STEP === 0) yield;
  const hasToken = new Uint8Array(256);
  for (const bytes of spellings) if (bytes.length === 1) hasToken[bytes[0]] = 1;
  const isStart = new Uint8Array(1 << TABLE_BITS);
  let longest = 0;
  for (const [token, bytes] of spellings.entries()) {
    if (token % ITEMS_IN_A_STEP === 0) yield;
    let hash = 0;
    for (const byte of bytes) if (hasToken[byte]) isStart[slotOf((hash = hashed(hash, byte)))] = 1;
    longest = Math.max(longest, bytes.length);
  }

  function matchAt(bytes: Uint8Array, start: number): number {
    for (let length = 0, hash = 0; length < MAX_MATCH; length++) {
      if (start + length === bytes.length) return length;
      hash = hashed(hash, bytes[start + length]);
      if (!isStart[slotOf(hash)]) return length;
    }
    return longest;
  }

  return function* (text, enough) {
    const all = new TextEncoder().encode(text);
    let length = 0;
    for (const byte of all) if (hasToken[byte]) all[length++] = byte;
    const bytes = all.subarray(0, length);
    // `count` tokens end at `covered` at the furthest, and one more at `reach`.
    let [count, covered, reach] = [0, 0, 0];
    for (let start = 0; start < bytes.length && count <= enough; start++) {
      if (start % ITEMS_IN_A_STEP === 0) yield;
      reach = Math.max(reach, start + matchAt(bytes, start));
      if (start === covered) [count, covered] = [count + 1, reach];
    }
    return count;
  };
}
