import { invalidArgument } from '../errors';

/** Watches text for stop strings as it comes. The result does not depend on how the text was cut into pieces. */
export interface StopMatcher {
  /**
   * Gives the text that is now known to come before any stop string, and holds back what may begin one. `stop` is the
   * first string to be completed, and the longest of those that end together.
   */
  push(text: string): { text: string; stop?: string };
  /** Ends the text, and gives what was held back. */
  flush(): string;
}

/** Starts a {@link StopMatcher}. */
export function createStopMatcher(stops: readonly string[]): StopMatcher {
  checkPhrases('stop', stops);
  let held = '';
  const release = (end: number, keepFrom: number): string => {
    const text = held.slice(0, end);
    held = held.slice(keepFrom);
    return text;
  };
  return {
    push(text) {
      held += text;
      const { start, phrase } = findPhrase(held, stops);
      return { text: release(start, phrase === undefined ? start : held.length), stop: phrase };
    },
    flush: () => release(held.length, held.length),
  };
}

/**
 * The first phrase to be completed in `text`, and where it starts. If there is none, the start of the longest ending
 * of `text` that could still grow into one.
 *
 * @param after - Leaves out phrases that end at or before this index.
 */
export function findPhrase(text: string, phrases: readonly string[], after = 0): { start: number; phrase?: string } {
  const found = phrases
    .map((phrase) => ({ phrase, start: text.indexOf(phrase, after - phrase.length + 1) }))
    .filter(({ start }) => start >= 0)
    .sort((a, b) => a.start + a.phrase.length - (b.start + b.phrase.length) || a.start - b.start);
  if (found.length > 0) return found[0];
  let start = Math.max(0, text.length - longest(phrases));
  while (start < text.length && !phrases.some((phrase) => phrase.startsWith(text.slice(start)))) start++;
  return { start };
}

export function longest(phrases: readonly string[]): number {
  return phrases.reduce((length, phrase) => Math.max(length, phrase.length), 0);
}

export function checkPhrases(name: string, phrases: unknown): void {
  if (!Array.isArray(phrases)) throw invalidArgument(name, 'an array of strings', phrases);
  phrases.forEach((phrase: unknown, index) => {
    if (typeof phrase !== 'string' || phrase === '')
      throw invalidArgument(`${name}[${index}]`, 'a string that is not empty', phrase);
  });
}
