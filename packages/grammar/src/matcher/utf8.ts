import { LAST_CHAR } from '../language/char-set';
import { firstEdgeFrom } from '../language/edges';
import type { Edge } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';

/** The first bytes of a character, as the code points that they can still become. */
export interface PartialChar {
  readonly low: number;
  readonly high: number;
  /** How many bytes are to come. With none, `low` is the character. */
  readonly missing: number;
}

/** The lowest character that has 1, 2 or 3 bytes after its first. A lower one must not be written that long. */
const LOWEST = [0, 0x80, 0x800, 0x10000];

/** Adds a byte to the bytes before it, if there are any. The result is undefined if they are not UTF-8. */
export function addByte(partial: PartialChar | undefined, byte: number): PartialChar | undefined {
  if (partial) {
    if (byte < 0x80 || byte >= 0xc0) return undefined;
    const missing = partial.missing - 1;
    const known = (partial.low >> (6 * partial.missing)) << 6;
    return clip(known | (byte & 0x3f), missing, partial.low, partial.high);
  }
  if (byte < 0x80) return { low: byte, high: byte, missing: 0 };
  if (byte < 0xc0 || byte >= 0xf8) return undefined;
  // A first byte has as many leading ones as the character has bytes.
  const missing = Math.clz32(~byte << 24) - 1;
  return clip(byte & (0x3f >> missing), missing, LOWEST[missing], LAST_CHAR);
}

/** The code points whose upper bits are `bits`, as far as they lie from `lowest` to `highest`. */
function clip(bits: number, missing: number, lowest: number, highest: number): PartialChar | undefined {
  const low = Math.max(bits << (6 * missing), lowest);
  const high = Math.min(((bits + 1) << (6 * missing)) - 1, highest);
  return low <= high ? { low, high, missing } : undefined;
}

/** The first edge that the bytes can still take to a live language. */
export function liveEdgeFor(languages: Languages, edges: readonly Edge[], char: PartialChar): Edge | undefined {
  for (let index = firstEdgeFrom(edges, char.low); index < edges.length && edges[index].low <= char.high; index++)
    if (isLive(languages, edges[index].next)) return edges[index];
  return undefined;
}
