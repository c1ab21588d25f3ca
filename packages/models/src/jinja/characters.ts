// Python's view of a text: a sequence of code points, with its own idea of white space.

// eslint-disable-next-line no-control-regex
export const SPACE = /[\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]/;

// eslint-disable-next-line no-control-regex
const LINE = /([^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*)(\r\n|[^]|$)/g;

/** Something to measure and to index by code point. Most texts can serve as they are. */
export function charsOf(text: string): string | string[] {
  return /[\ud800-\udbff]/.test(text) ? Array.from(text) : text;
}

/** @param chars - What to remove. Default: white space. */
export function strip(text: string, side: 'left' | 'right' | 'both', chars?: string): string {
  const given = chars === undefined ? undefined : new Set(chars);
  const isStripped = (char: string): boolean => given?.has(char) ?? SPACE.test(char);
  const all = given ? charsOf(text) : text;
  let [start, end] = [0, all.length];
  if (side !== 'right') while (start < end && isStripped(all[start])) start++;
  if (side !== 'left') while (start < end && isStripped(all[end - 1])) end--;
  return sliceChars(all, start, end);
}

export function sliceChars(chars: string | string[], start: number, end: number): string {
  return typeof chars === 'string' ? chars.slice(start, end) : chars.slice(start, end).join('');
}

export function splitLines(text: string, keepsEnds = false): string[] {
  const lines = [...text.matchAll(LINE)].filter(([whole]) => whole !== '');
  return lines.map(([whole, line]) => (keepsEnds ? whole : line));
}

export function capitalize(text: string): string {
  const [first = ''] = text;
  return first.toUpperCase() + text.slice(first.length).toLowerCase();
}

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', "'": '&#39;', '"': '&#34;' };

export function escapeHtml(text: string): string {
  return text.replace(/[&<>'"]/g, (char) => ENTITIES[char]);
}
