/** `JSON.stringify` and `structuredClone` recurse, so a value that came from outside is kept to this depth. */
export const MAX_JSON_DEPTH = 256;

/** Undefined if the text is not JSON, or nests too deep. */
export function parseJson(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    return nestsWithin(value, MAX_JSON_DEPTH) ? value : undefined;
  } catch {
    return undefined;
  }
}

function nestsWithin(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return levels > 0 && Object.values(value).every((item) => nestsWithin(item, levels - 1));
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A value's JSON type. */
export function typeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : typeof value;
}

/** JSON on one line, with a space after each comma and colon, as chat models write it. */
export function spacedJson(value: unknown): string {
  // A line break is escaped inside a string, so each of these is the indent's own.
  return JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma: string) => (comma ? ', ' : ''));
}
