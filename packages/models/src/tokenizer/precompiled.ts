// SentencePiece's precompiled normaliser: a trie from UTF-8 bytes to the text that replaces them.
//
//   | the trie's size in bytes, as a uint32 | the trie, a double array of uint32 | replacements, each ended by a zero |
import { invalidModel, pastLimit } from '../errors';
import { LIMITS } from '../limits';

/**
 * What `tokenizers` looks up whole: a character with the marks that follow it. That is a grapheme cluster wherever the
 * cluster is short enough to be looked up, and `Intl.Segmenter` is many times slower.
 */
const CLUSTER =
  /\r\n|[^\p{Cc}\p{Cf}\p{Zl}\p{Zp}](?:[\p{Grapheme_Extend}\p{Mc}\p{Emoji_Modifier}\u0e33\u0eb3]|\u200d)*|[\u200c-\u200d](?:[\p{Grapheme_Extend}\p{Mc}]|\u200d)*|[^]/gu;

/** A cluster of this many bytes or more is looked up a character at a time. */
const LONG_CLUSTER = 6;
const CACHED_CLUSTERS = 10_000;

export function precompiledNormalizer(path: string, map: Buffer): (text: string) => string {
  if (map.length === 0) return (text) => text;
  const trieEnd = map.length < 8 ? Infinity : 4 + map.readUInt32LE(0);
  if (trieEnd > map.length || trieEnd % 4 !== 0)
    throw invalidModel(path, 'has a precompiled_charsmap that is cut short');
  const unitAt = (index: number): number => (8 + 4 * index <= trieEnd ? map.readUInt32LE(4 + 4 * index) : 0);
  const offsetOf = (unit: number): number => (unit >>> 10) << ((unit & 0x200) >>> 6);

  /** The replacement for the shortest start of `text` that has one, which `tokenizers` takes for that of all of it. */
  function lookUp(text: string): string | undefined {
    let node = offsetOf(unitAt(0));
    for (const byte of Buffer.from(text)) {
      if (byte === 0) return undefined;
      const unit = unitAt(node ^ byte);
      if ((unit & 0x8000_00ff) !== byte) return undefined;
      node ^= byte ^ offsetOf(unit);
      const hasLeaf = (unit & 0x100) !== 0;
      if (hasLeaf) return replacementAt(trieEnd + (unitAt(node) & 0x7fff_ffff));
    }
    return undefined;
  }

  function replacementAt(start: number): string {
    const length = map.subarray(start, start + LIMITS.textGrowth + 1).indexOf(0);
    if (length < 0) throw pastLimit(path, LIMITS.textGrowth, 'characters to make of one');
    return map.toString('utf8', start, start + length);
  }

  const cache = new Map<string, string>();
  function replace(cluster: string): string {
    const whole = Buffer.byteLength(cluster) < LONG_CLUSTER ? lookUp(cluster) : undefined;
    const replaced = whole ?? Array.from(cluster, (character) => lookUp(character) ?? character).join('');
    if (cache.size === CACHED_CLUSTERS) cache.clear();
    if (cluster.length < LONG_CLUSTER) cache.set(cluster, replaced);
    return replaced;
  }
  return (text) => text.replace(CLUSTER, (cluster) => cache.get(cluster) ?? replace(cluster));
}
