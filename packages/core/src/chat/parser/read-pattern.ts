import { patternParts, wordsOf, type Hole } from '../format/pattern';
import type { Reading, Scanner } from './scanner';

export type HoleValues = Partial<Record<Hole, string>>;

/** No name, key or id is longer, so text that only begins like a pattern is not held back for long. */
const MAX_HOLE_LENGTH = 512;

/** Reads a pattern, and gives what fills its holes. If that is not what comes next, it consumes nothing. */
export function* readPattern(input: Scanner, pattern: string): Reading<HoleValues | undefined> {
  return yield* input.attempt(readParts(input, pattern));
}

function* readParts(input: Scanner, pattern: string): Reading<HoleValues | undefined> {
  const values: HoleValues = {};
  for (const part of patternParts(pattern)) {
    if ('text' in part) {
      if (!(yield* input.acceptSpaced(...wordsOf(part.text)))) return undefined;
      continue;
    }
    yield* input.run(/\s/);
    const value = (yield* input.run(part.character, MAX_HOLE_LENGTH)).trimEnd();
    // A hole that a pattern has twice holds the same text both times.
    if (value === '' || value !== (values[part.hole] ??= value)) return undefined;
  }
  return values;
}

/** Consumes and gives those words of a closing text that are there, since a model may leave any out. */
export function* readClosing(input: Scanner, text: string): Reading<string[]> {
  const found: string[] = [];
  for (const word of wordsOf(text)) if (yield* input.acceptSpaced(word)) found.push(word);
  return found;
}
