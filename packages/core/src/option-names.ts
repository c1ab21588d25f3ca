import { invalidArgument, TokenstepError } from './errors';
import { isRecord } from './json';

/** The names of a type's options, as the keys of an object, so that the compiler notices one that is missing. */
export type OptionNames<Options> = Readonly<Record<keyof Options, true>>;

/** What other libraries call our options, in lower case and without underscores. */
const OTHER_NAMES: Readonly<Record<string, string>> = {
  abortsignal: 'signal',
  contextsize: 'contextLength',
  customstoptriggers: 'stop',
  dtype: 'quantize',
  maxcompletiontokens: 'maxTokens',
  maxnewtokens: 'maxTokens',
  maxoutputtokens: 'maxTokens',
  nctx: 'contextLength',
  npredict: 'maxTokens',
  nthreads: 'threads',
  numctx: 'contextLength',
  paralleltoolcalls: 'parallelCalls',
  reasoningeffort: 'thinking',
  repetitionpenalty: 'repeatPenalty',
  responseformat: 'schema',
  stopsequences: 'stop',
};

/**
 * Refuses an option that `callee` does not have, since ignoring it would quietly give another result. One whose value is
 * undefined asks for nothing, and is let through.
 */
export function checkOptionNames(callee: string, options: unknown, known: Readonly<Record<string, true>>): void {
  if (!isRecord(options)) throw invalidArgument(`The options of ${callee}`, 'an object', options);
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || Object.hasOwn(known, name)) continue;
    const names = Object.keys(known).sort();
    const nearest = nearestName(name, names);
    const remedy = nearest === undefined ? `its options are ${names.join(', ')}` : `use ${nearest}`;
    throw new TokenstepError('INVALID_ARGUMENT', `${callee} has no option ${name}: ${remedy}.`);
  }
}

function nearestName(given: string, names: readonly string[]): string | undefined {
  const plain = given.toLowerCase().replaceAll('_', '').slice(0, 64);
  if (names.includes(OTHER_NAMES[plain])) return OTHER_NAMES[plain];
  const distances = names.map((name) => editDistance(plain, name.toLowerCase()));
  const least = Math.min(...distances);
  return least <= plain.length / 3 ? names[distances.indexOf(least)] : undefined;
}

/** Levenshtein's distance, a row at a time. */
function editDistance(from: string, to: string): number {
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (let row = 0; row < from.length; row++) {
    const current = [row + 1];
    for (let column = 0; column < to.length; column++) {
      const replaced = above[column] + Number(from[row] !== to[column]);
      current.push(Math.min(replaced, above[column + 1] + 1, current[column] + 1));
    }
    above = current;
  }
  return above[to.length];
}
