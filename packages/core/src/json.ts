/** `JSON.stringify` and `structuredClone` recurse, so a value that came from outside is kept to this depth. */
export const MAX_JSON_DEPTH = 256;

/** The types of value that JSON has. */
export type JsonValueType = 'null' | 'boolean' | 'number' | 'string' | 'array' | 'object';

/** Undefined if the text is not JSON, or nests too deep. */
export function parseJson(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    return nestsWithin(value, MAX_JSON_DEPTH) ? value : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Whether a value has at most `levels` objects and arrays inside one another. It looks no deeper than that, so it is
 * safe on a value of any depth, and on one that holds itself.
 */
export function nestsWithin(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return levels > 0 && Object.values(value).every((item) => nestsWithin(item, levels - 1));
}

/** Whether a value is what JSON calls an object: not null, and not an array. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The type of a JSON value, by the name that JSON Schema gives it. */
export function jsonTypeOf(value: unknown): JsonValueType {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : (typeof value as JsonValueType);
}

/** JSON on one line, with a space after each comma and colon, as chat models write it. */
export function spacedJson(value: unknown): string {
  // A line break is escaped inside a string, so each of these is the indent's own.
  return JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma: string) => (comma ? ', ' : ''));
}
