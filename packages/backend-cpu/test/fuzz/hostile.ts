// Mutations that know nothing of what a value means, and what the addon may answer to them.
import { isTypedArray } from 'node:util/types';
import type { Dice } from '../../../../test/support/dice';

export type Tree = Record<string, unknown>;
export interface Place {
  readonly holder: Tree;
  readonly key: string;
}

const THROWN = new Error('thrown by a getter');
const CODES = ['INVALID_ARGUMENT', 'INVALID_MODEL', 'UNSUPPORTED_MODEL', 'DISPOSED'];
const EDGES = [0, -0, -1, 0.5, NaN, Infinity, 1e-45, 1e6, 2 ** 16, 2 ** 24, 2 ** 31 - 1, 2 ** 31, 2 ** 32, 2 ** 53];

/** What a call gives, or undefined if it is refused as it should be. */
export async function attempt<T>(call: () => T): Promise<Awaited<T> | undefined> {
  try {
    return await call();
  } catch (error) {
    if (error === THROWN || CODES.includes((error as { code: string }).code)) return undefined;
    throw error;
  }
}

/** Every property of a tree, but for the elements of typed arrays and of long lists of numbers. */
export function placesIn(tree: unknown): Place[] {
  if (typeof tree !== 'object' || tree === null || ArrayBuffer.isView(tree)) return [];
  const properties = Object.entries(Object.getOwnPropertyDescriptors(tree)).filter(([, { enumerable }]) => enumerable);
  return properties
    .slice(0, Array.isArray(tree) && typeof properties[0]?.[1].value === 'number' ? 2 : Infinity)
    .flatMap(([key, { value, get }]) => (get ? [] : [{ holder: tree as Tree, key }, ...placesIn(value)]));
}

export const nearby = (dice: Dice, value: number) =>
  dice.pick([value + 1, value - 1, value * 2, Math.ceil(value / 2), value + 16, 1, dice.below(value + 2 || 1)]);

/** Takes a typed array's memory away, or as much of it as its buffer allows. */
export function sabotage(dice: Dice, value: unknown) {
  if (!ArrayBuffer.isView(value) || value.buffer.byteLength === 0) return;
  const buffer = value.buffer as ArrayBuffer & { resizable: boolean; resize(bytes: number): void };
  if (buffer.resizable) buffer.resize(dice.below(buffer.byteLength));
  else if (buffer instanceof ArrayBuffer) structuredClone(buffer, { transfer: [buffer] });
  else new Uint8Array(buffer).fill(0x7f);
}

/** Spoils one place in a tree. A getter may call `meddle` while the addon is reading. */
export function spoil(dice: Dice, tree: unknown, meddle: () => void = () => undefined) {
  const places = placesIn(tree);
  if (places.length === 0) return;
  const { holder, key } = dice.pick(places);
  const value = holder[key];
  const getter = (get: () => unknown) => Object.defineProperty(holder, key, { get, set() {} });
  const other = () => ((place) => place.holder[place.key])(dice.pick(places));
  const arrays = places.map((place) => place.holder[place.key]).filter(ArrayBuffer.isView);
  const lists = places.map((place) => place.holder[place.key]).filter(Array.isArray);

  if (isTypedArray(value) && !dice.oneIn(4)) return void (holder[key] = otherArray(dice, value as Int32Array));
  if (typeof value === 'number' && !dice.oneIn(4))
    return void (holder[key] = dice.oneIn(2) ? dice.pick(EDGES) : nearby(dice, value));
  dice.pick<() => unknown>([
    () => (holder[key] = dice.pick([undefined, null, true, '', '\0', 'x', 1n, Symbol(), {}, [], () => 0, ...EDGES])),
    () => (holder[key] = dice.pick([new Proxy({}, {}), new Array(2 ** 32 - 1), new DataView(new ArrayBuffer(8))])),
    () => (holder[key] = arrays.length > 0 && ArrayBuffer.isView(value) ? dice.pick(arrays) : shallow(other())),
    () => Array.isArray(value) && value.push(...value),
    () => Array.isArray(value) && value.pop(),
    () =>
      getter(() => {
        throw THROWN;
      }),
    () => getter(() => (dice.oneIn(2) ? value : dice.pick(EDGES))),
    () => getter(() => (arrays.forEach((array) => dice.oneIn(2) && sabotage(dice, array)), value)),
    () => getter(() => (lists.forEach((list) => dice.oneIn(4) && (list.length = dice.below(3))), value)),
    () => getter(() => (meddle(), value)),
    () => Array.isArray(value) && value.length > 0 && growForEver(value, value[0]),
  ])();
}

/** So that a tree never comes to hold itself. */
const shallow = (value: unknown) => (typeof value === 'object' ? {} : value);

/** Reading the last item adds another. */
function growForEver(list: unknown[], item: unknown) {
  Object.defineProperty(list, list.length, { configurable: true, get: () => (growForEver(list, item), item) });
}

function otherArray(dice: Dice, array: Int32Array) {
  const Type = array.constructor as Int32ArrayConstructor;
  const { byteLength, length, BYTES_PER_ELEMENT: size } = array;
  const copyInto = (buffer: ArrayBufferLike, offset = 0, count?: number) => {
    const copy = new Type(buffer, offset, count);
    if (length > 0) copy.set(array);
    return copy;
  };
  const resizable = () => Reflect.construct(ArrayBuffer, [byteLength, { maxByteLength: 1 << 20 }]) as ArrayBuffer;
  return dice.pick<() => unknown>([
    () => copyInto(new SharedArrayBuffer(byteLength)),
    () => copyInto(resizable(), 0, dice.oneIn(2) ? length : undefined),
    () => copyInto(new ArrayBuffer(byteLength + size), size),
    () => copyInto(new ArrayBuffer(byteLength + size * dice.below(300))),
    () => (length > 0 ? array.subarray(dice.below(length + 1)) : array),
    () => (length > 0 ? array.fill(dice.pick([...EDGES, 1, 2, 3]), dice.below(length)) : array),
    () => new (dice.pick([Uint32Array, Float32Array, Int32Array, Float64Array, Uint8Array]))(length),
    () => (sabotage(dice, array), array),
  ])();
}
