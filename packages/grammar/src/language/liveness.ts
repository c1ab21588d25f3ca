import { LIMITS, tooLarge } from '../limits';
import { edgesOf } from './edges';
import type { Edge, Language } from './language';
import type { Languages } from './languages';

/**
 * Whether a language has any text. The matcher goes only where this holds, so no generation comes to a dead end. It is
 * in doubt only under an `and`, a `not` or a `sized`.
 */
export function isLive(languages: Languages, language: Language): boolean {
  return (language.isLive ??= findText(languages, language));
}

export function liveEdgesOf(languages: Languages, language: Language): Edge[] {
  return edgesOf(languages, language).filter(({ next }) => isLive(languages, next));
}

/** How many texts a regular language has, or `enough` if it has that many. */
export function countTexts(languages: Languages, language: Language, enough: number): number {
  if (language.hasExactLengths && language.longest === Infinity) return enough;
  let whole = 0;
  // How many prefixes of one length lead to each language. Every prefix begins a text of its own.
  let prefixes = new Map<Language, number>(isLive(languages, language) ? [[language, 1]] : []);
  while (prefixes.size > 0) {
    const longer = new Map<Language, number>();
    let atLeast = whole;
    for (const [left, count] of prefixes) {
      languages.budget.spend();
      atLeast += count;
      if (left.hasEmpty) whole += count;
      for (const { low, high, next } of liveEdgesOf(languages, left))
        longer.set(next, (longer.get(next) ?? 0) + count * (high - low + 1));
    }
    if (atLeast >= enough) return enough;
    prefixes = longer;
  }
  return whole;
}

function findText(languages: Languages, language: Language): boolean {
  const { form } = language;
  switch (form.kind) {
    case 'then': {
      const { first, rest } = form;
      if (!isLive(languages, first) || !isLive(languages, rest)) return false;
      return language.settle(first.sampleLength + rest.sampleLength);
    }
    case 'repeat':
      return isLive(languages, form.of) && language.settle(form.min * form.of.sampleLength);
    case 'or': {
      const live = form.parts.find((part) => isLive(languages, part));
      return live !== undefined && language.settle(live.sampleLength);
    }
    case 'sized': {
      const { of, min, max } = form;
      if (!isLive(languages, of)) return false;
      if (min <= of.sampleLength && of.sampleLength <= max) return language.settle(of.sampleLength);
      // The bounds overlap the lengths of `of`, and are too far apart to fit between two of them.
      if (of.hasExactLengths && of.lengthGap <= max - min + 1) return language.settle(NaN);
      return search(languages, language);
    }
    default:
      return search(languages, language);
  }
}

/** Follows edges until a text ends, first from the language that seems closest to its end. */
function search(languages: Languages, start: Language): boolean {
  const cameFrom = new Map<Language, Language | undefined>([[start, undefined]]);
  /** By their shortest text. Among equals the oldest goes first, so that a long count is not followed blindly. */
  const waiting = new Map([[start.shortest, new Set([start])]]);
  const lastStep = languages.budget.total + LIMITS.stepsToSearch;
  while (waiting.size > 0) {
    if (languages.budget.total > lastStep)
      throw tooLarge(LIMITS.stepsToSearch, 'steps to find a text for its patterns');
    languages.budget.spend(1 + waiting.size / 16);
    const shortest = Math.min(...waiting.keys());
    const queue = waiting.get(shortest) as Set<Language>;
    const [current] = queue;
    queue.delete(current);
    if (queue.size === 0) waiting.delete(shortest);
    for (const { next } of edgesOf(languages, current)) {
      if (next.isLive) {
        let length = next.sampleLength;
        for (let step: Language | undefined = current; step; step = cameFrom.get(step)) step.settle(++length);
        return true;
      }
      if (next.isLive === false || cameFrom.has(next)) continue;
      cameFrom.set(next, current);
      waiting.set(next.shortest, (waiting.get(next.shortest) ?? new Set<Language>()).add(next));
    }
  }
  for (const reached of cameFrom.keys()) reached.isLive = false;
  return false;
}
