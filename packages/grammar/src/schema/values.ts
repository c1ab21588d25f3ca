import { isRecord } from '@tokenstep/core/authoring';

/** The same text for two values exactly when they are equal, whatever the order of an object's properties. */
export function identityOf(value: unknown): string {
  if (typeof value === 'string') return `"${value}`;
  if (typeof value !== 'object') return JSON.stringify(value);
  return JSON.stringify(value, (_, part: unknown) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );
}

export function distinct(values: readonly unknown[]): unknown[] {
  return [...new Map(values.map((value) => [identityOf(value), value])).values()];
}

/** The identities in each list that has been searched, so that comparing two long `enum`s is not quadratic. */
const identities = new WeakMap<readonly unknown[], Set<string>>();

export function includes(values: readonly unknown[], value: unknown): boolean {
  if (values.length <= 16 && (typeof value !== 'object' || value === null)) return values.includes(value);
  let known = identities.get(values);
  if (!known) identities.set(values, (known = new Set(values.map(identityOf))));
  return known.has(identityOf(value));
}
