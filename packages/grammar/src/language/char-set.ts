export type Range = readonly [low: number, high: number];

/** Code points, as inclusive ranges that are sorted and apart. */
export type CharSet = readonly Range[];

export const LAST_CHAR = 0x10ffff;

/** Every character that UTF-8 can spell, which leaves out the surrogates. */
export const ANY_CHAR: CharSet = [
  [0, 0xd7ff],
  [0xe000, LAST_CHAR],
];

export function codePoints(text: string): number[] {
  const chars: number[] = [];
  for (const char of text) chars.push(char.codePointAt(0) as number);
  return chars;
}

/** How many places a character takes in a string. */
export function codeUnitsOf(char: number): number {
  return char > 0xffff ? 2 : 1;
}

/** How many characters a text has from `offset` on. */
export function countChars(text: string, offset = 0): number {
  let count = 0;
  for (let at = offset; at < text.length; at += codeUnitsOf(text.codePointAt(at) as number)) count++;
  return count;
}

/** Whether a text has no lone surrogate, and so can be generated. */
export function isWellFormed(text: string): boolean {
  return !/\p{Surrogate}/u.test(text);
}

export function union(ranges: readonly Range[]): CharSet {
  const merged: [number, number][] = [];
  for (const [low, high] of ranges.toSorted((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && low <= last[1] + 1) last[1] = Math.max(last[1], high);
    else merged.push([low, high]);
  }
  return merged;
}

export function charsOf(text: string): CharSet {
  return union(codePoints(text).map((char) => [char, char]));
}

export function withoutSurrogates(set: CharSet): CharSet {
  if (set.every((range) => range[1] < 0xd800)) return set;
  return ANY_CHAR.flatMap(([first, last]) =>
    set.map(([low, high]): Range => [Math.max(low, first), Math.min(high, last)]).filter(([low, high]) => low <= high),
  );
}

export function invert(set: CharSet): CharSet {
  const lows = [0, ...set.map(([, high]) => high + 1)];
  return withoutSurrogates(lows.map((low, index): Range => [low, (set.at(index)?.[0] ?? Infinity) - 1]));
}
