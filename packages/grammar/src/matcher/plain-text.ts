import { charsOf, countChars, invert, union } from '../language/char-set';
import { edgesOf, firstEdgeFrom } from '../language/edges';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';

/**
 * Most tokens are plain text: whole characters that mean nothing special to a JSON string, to `.` or to the markers of a
 * reply. Where a grammar takes any plain text, those tokens come from a mask that was made beforehand.
 */
const PLAIN_CHARS = invert(union([[0, 0x1f], ...charsOf('"\\<\u2028\u2029')]));

/** A longer token does not count as plain, so that `plainRun` need look no further. */
export const MAX_PLAIN_LENGTH = 24;

/** Beyond this many states, `plainRun` gives up, and every token is tried. */
const MAX_VISITS = 512;

const PLAIN_CLASS = PLAIN_CHARS.map((range) => range.map((char) => `\\u{${char.toString(16)}}`).join('-')).join('');
const PLAIN_TOKEN = new RegExp(`^[${PLAIN_CLASS}]{1,${MAX_PLAIN_LENGTH}}$`, 'u');

/** The number of characters in a token's text, or 0 if it is not plain. Broken UTF-8 decodes as U+FFFD, which is not. */
export function plainLength(text: string): number {
  return PLAIN_TOKEN.test(text) && !text.includes('\ufffd') ? countChars(text) : 0;
}

/**
 * The length up to which every plain token may come next, provided that no longer one may. It is undefined if plain
 * tokens cannot be told by their length alone.
 */
export function plainRun(languages: Languages, start: Language): number | undefined {
  const seen = new Set([start]);
  let layer = [start];
  let hasLooped = false;
  for (let length = 0; length < MAX_PLAIN_LENGTH && layer.length > 0; length++) {
    const reached = new Set<Language>();
    let takesAll = true;
    for (const language of layer) {
      takesAll = addPlainSuccessors(languages, language, reached) && takesAll;
      if (!takesAll && reached.size > 0) return undefined;
    }
    // After a loop, a state that was seen earlier may be reached at this length too, and goes further.
    if (!takesAll) return hasLooped ? undefined : length;
    layer = [];
    for (const language of reached) {
      if (seen.has(language)) hasLooped = true;
      else layer.push(language);
      seen.add(language);
    }
    if (seen.size > MAX_VISITS) return undefined;
  }
  return MAX_PLAIN_LENGTH;
}

/** Adds where plain characters lead, and gives whether every one of them is allowed. */
function addPlainSuccessors(languages: Languages, language: Language, reached: Set<Language>): boolean {
  const edges = edgesOf(languages, language);
  let takesAll = true;
  for (const range of PLAIN_CHARS) {
    let uncovered = range[0];
    for (let index = firstEdgeFrom(edges, range[0]); index < edges.length && edges[index].low <= range[1]; index++) {
      const { low, high, next } = edges[index];
      if (!isLive(languages, next)) continue;
      reached.add(next);
      if (low > uncovered) return false;
      uncovered = high + 1;
    }
    takesAll &&= uncovered > range[1];
  }
  return takesAll;
}
