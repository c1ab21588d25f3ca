import type { Bpe } from './bpe';

/**
 * A lower bound on the tokens that spell a text, in one quick pass: no token reaches further than the longest that
 * starts with the same two bytes. A byte that has no token of its own may be dropped, so it is left out on both sides.
 */
export function fewestTokens(bpe: Bpe, vocabSize: number): (text: string) => number {
  const spellings = Array.from({ length: vocabSize }, (_, token) => bpe.bytesOf(token));
  const hasToken = new Uint8Array(256);
  for (const bytes of spellings) if (bytes.length === 1) hasToken[bytes[0]] = 1;
  const kept = (bytes: Uint8Array): Uint8Array => bytes.filter((byte) => hasToken[byte]);
  const longest = new Uint32Array(1 << 16).fill(1);
  for (const bytes of spellings.map(kept))
    if (bytes.length > 1) longest[pairAt(bytes, 0)] = Math.max(longest[pairAt(bytes, 0)], bytes.length);

  return (text) => {
    const bytes = kept(new TextEncoder().encode(text));
    // `count` tokens end at `covered` at the furthest, and one more at `reach`.
    let [count, covered, reach] = [0, 0, 0];
    for (let start = 0; start < bytes.length; start++) {
      reach = Math.max(reach, start + longest[pairAt(bytes, start)]);
      if (start === covered) [count, covered] = [count + 1, reach];
    }
    return count;
  };
}

const pairAt = (bytes: Uint8Array, start: number): number => (bytes[start] << 8) | bytes[start + 1];
