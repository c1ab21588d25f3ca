import { isSliceOver, nextTurn } from '@tokenstep/core/authoring';

/** An array in a response, whose items are made one at a time as they are written. */
export class LazyArray {
  constructor(
    readonly length: number,
    readonly item: (index: number) => unknown,
  ) {}
}

/** In characters. */
const PART_LENGTH = 1 << 15;

/**
 * The JSON of a value, after `prefix`, a part at a time. The event loop has its turns in between. The last part is
 * returned, so a short text yields nothing.
 */
export async function* jsonParts(value: object, prefix = ''): AsyncGenerator<string, string> {
  let part = prefix;
  for (const piece of piecesOf(value)) {
    if (part.length >= PART_LENGTH) {
      yield part;
      part = '';
      if (isSliceOver()) await nextTurn();
    }
    part += piece;
  }
  return part;
}

function* piecesOf(value: unknown): Generator<string, void> {
  if (value instanceof LazyArray) {
    yield '[';
    for (let index = 0; index < value.length; index++) yield (index > 0 ? ',' : '') + JSON.stringify(value.item(index));
    yield ']';
  } else if (!holdsLazyArray(value)) {
    yield JSON.stringify(value);
  } else {
    const isArray = Array.isArray(value);
    let before = isArray ? '[' : '{';
    for (const [key, inner] of Object.entries(value)) {
      if (inner === undefined) continue;
      yield isArray ? before : `${before}${JSON.stringify(key)}:`;
      yield* piecesOf(inner);
      before = ',';
    }
    yield isArray ? ']' : '}';
  }
}

function holdsLazyArray(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  return value instanceof LazyArray || Object.values(value).some(holdsLazyArray);
}
