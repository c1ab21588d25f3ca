// Mutations that know nothing of what a value means, and what the addon may answer to them.
import { isTypedArray } from 'node:util/types';
import type { Dice } from '../../../../test/support/dice';

export type Tree = Record<string, unknown>;
interface Place {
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
  return Object.entries(tree)
    .slice(0, Array.isArray(tree) && typeof tree[0] === 'number' ? 2 : Infinity)
    .flatMap(([key, value]) => [{ holder: tree as Tree, key }, ...placesIn(value)]);
}

export const valueAt = ({ holder, key }: Place) => holder[key];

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

/** Gives one place in a tree another value. */
export function spoil(dice: Dice, tree: unknown) {
  const places = placesIn(tree);
  if (places.length === 0) return;
  const place = dice.pick(places);
  const value = valueAt(place);
  const leaves = places.map(valueAt).filter((other) => typeof other !== 'object' || isTypedArray(other));
  const likely: (() => unknown)[] = [];
  if (isTypedArray(value)) likely.push(() => otherArray(dice, value as Int32Array));
  if (typeof value === 'number') likely.push(() => (dice.oneIn(2) ? dice.pick(EDGES) : nearby(dice, value)));
  if (Array.isArray(value)) likely.push(() => (dice.oneIn(2) ? [...value, ...value] : value.slice(1)));
  const strange = [undefined, null, true, '', '\0', 1n, Symbol(), {}, [], () => 0, new Proxy({}, {}), ...EDGES];
  const others = [() => dice.pick([...strange, new DataView(new ArrayBuffer(8))]), () => dice.pick(leaves)];
  place.holder[place.key] = dice.pick(likely.length > 0 && !dice.oneIn(4) ? likely : others)();
}

/** Makes one place in a tree act while the addon reads it, as by calling `meddle`. Nothing else may read the tree. */
export function trap(dice: Dice, tree: unknown, meddle: () => void = () => undefined) {
  const places = placesIn(tree);
  if (places.length === 0) return;
  const { holder, key } = dice.pick(places);
  const [value, values] = [holder[key], places.map(valueAt)];
  const lists = values.filter(Array.isArray);
  const get = dice.pick<() => unknown>([
    () => {
      throw THROWN;
    },
    () => (dice.oneIn(2) ? value : dice.pick(EDGES)),
    () => (values.forEach((other) => dice.oneIn(2) && sabotage(dice, other)), value),
    () => (lists.forEach((list) => dice.oneIn(4) && (list.length = dice.below(3))), value),
    () => (meddle(), value),
    () => new Array(2 ** 32 - 1),
    () => (Array.isArray(value) && growForEver(value, value[0]), value),
  ]);
  Object.defineProperty(holder, key, { get });
}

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
