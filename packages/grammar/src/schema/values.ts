import { isRecord } from './keywords';

/** The spellings of each list that has been searched, so that comparing two long `enum`s is not quadratic. */
const spellings = new WeakMap<readonly unknown[], Set<string>>();

/** Whether a JSON value is among some, whatever the order of an object's properties. */
export function includes(values: readonly unknown[], value: unknown): boolean {
  const known = spellings.get(values) ?? new Set(values.map(spell));
  spellings.set(values, known);
  return known.has(spell(value));
}

function spell(value: unknown): string {
  return JSON.stringify(value, (_, part: unknown) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );
}
