export type Range = readonly [low: number, high: number];

/** Code points, as inclusive ranges that are sorted and apart. */
export type CharSet = readonly Range[];

/** Every character that UTF-8 can spell, which leaves out the surrogates. */
export const ANY_CHAR: CharSet = [
  [0, 0xd7ff],
  [0xe000, 0x10ffff],
];

export const codePoints = (text: string): number[] => Array.from(text, (char) => char.codePointAt(0) as number);

export function union(ranges: readonly Range[]): CharSet {
  const merged: [number, number][] = [];
  for (const [low, high] of [...ranges].sort(([a], [b]) => a - b)) {
    const last = merged.at(-1);
    if (last && low <= last[1] + 1) last[1] = Math.max(last[1], high);
    else merged.push([low, high]);
  }
  return merged;
}

export function charsOf(text: string): CharSet {
  return union(codePoints(text).map((char) => [char, char]));
}

export function intersect(left: CharSet, right: CharSet): CharSet {
  return left
    .flatMap(([a, b]) => right.map(([c, d]): Range => [Math.max(a, c), Math.min(b, d)]))
    .filter(([low, high]) => low <= high);
}

export function invert(set: CharSet): CharSet {
  const lows = [0, ...set.map(([, high]) => high + 1)];
  const gaps = lows.map((low, index): Range => [low, (set.at(index)?.[0] ?? Infinity) - 1]);
  return intersect(gaps, ANY_CHAR);
}

export function sizeOf(set: CharSet): number {
  return set.reduce((size, [low, high]) => size + high - low + 1, 0);
}

export function has(set: CharSet, char: number): boolean {
  let [first, end] = [0, set.length];
  while (first < end) {
    const middle = (first + end) >> 1;
    if (set[middle][1] < char) first = middle + 1;
    else end = middle;
  }
  return first < set.length && set[first][0] <= char;
}

export function covers(set: CharSet, other: CharSet): boolean {
  return intersect(invert(set), other).length === 0;
}

/** The UTF-8 of a set: alternatives that each give a range for every byte. */
export function utf8Ranges(set: CharSet): Range[][] {
  return set.flatMap(([low, high]) => {
    const cut = cutPoint(low, high);
    if (cut !== undefined) return [...utf8Ranges([[low, cut]]), ...utf8Ranges([[cut + 1, high]])];
    const [first, last] = [low, high].map((char) => new TextEncoder().encode(String.fromCodePoint(char)));
    return [Array.from(first, (byte, index): Range => [byte, last[index]])];
  });
}

/** Where to cut a range whose characters differ in length, or whose later bytes do not run through all their values. */
function cutPoint(low: number, high: number): number | undefined {
  const lastOfLength = [0x7f, 0x7ff, 0xffff].find((last) => low <= last && last < high);
  if (lastOfLength !== undefined || high <= 0x7f) return lastOfLength;
  for (const tail of [0x3f, 0xfff, 0x3ffff]) {
    if ((low | tail) === (high | tail)) break;
    if ((low & tail) !== 0) return low | tail;
    if ((high & tail) !== tail) return (high & ~tail) - 1;
  }
  return undefined;
}
