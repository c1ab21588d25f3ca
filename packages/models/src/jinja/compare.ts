import type { Meter } from './meter';
import { fail, keyOf, listOf, numberOf, textOf, typeName, type Key, type Value } from './values';

/** Python's `==`. */
export function equals(meter: Meter, left: Value, right: Value): boolean {
  const [leftText, rightText] = [textOf(left), textOf(right)];
  if (leftText !== undefined && rightText !== undefined)
    return leftText.length === rightText.length && meter.read(leftText) === rightText;
  const number = numberOf(left);
  if (number !== undefined) return number === numberOf(right);
  if (left === right || typeName(left) !== typeName(right)) return left === right;

  meter.enter();
  if (left instanceof Map && right instanceof Map) {
    const isShared = (key: Value): boolean =>
      contains(meter, right, key) && equals(meter, left.get(key as Key), right.get(key as Key));
    return meter.leave(left.size === right.size && meter.iterate(left).every(isShared));
  }
  const rights = listOf(right);
  if (!rights || rights.length !== listOf(left)?.length) return meter.leave(false);
  return meter.leave(meter.iterate(left).every((item, index) => equals(meter, item, rights[index])));
}

/** Below 0 if `left` comes first, and above 0 if `right` does. */
export function compare(meter: Meter, left: Value, right: Value): number {
  meter.enter();
  return meter.leave(order(meter, left, right));
}

function order(meter: Meter, left: Value, right: Value): number {
  const [leftNumber, rightNumber] = [numberOf(left), numberOf(right)];
  if (leftNumber !== undefined && rightNumber !== undefined)
    return leftNumber === rightNumber ? 0 : leftNumber - rightNumber;
  const [leftText, rightText] = [textOf(left), textOf(right)];
  // UTF-8 sorts by code point, as Python does.
  if (leftText !== undefined && rightText !== undefined)
    return Buffer.compare(Buffer.from(meter.read(leftText)), Buffer.from(meter.read(rightText)));
  const [lefts, rights] = [listOf(left), listOf(right)];
  if (!lefts || !rights) return fail(`${typeName(left)} and ${typeName(right)} have no order`);
  const index = meter.iterate(left).findIndex((item, at) => at < rights.length && !equals(meter, item, rights[at]));
  return index < 0 ? lefts.length - rights.length : compare(meter, lefts[index], rights[index]);
}

/** Python's `item in container`. */
export function contains(meter: Meter, container: Value, item: Value): boolean {
  const text = textOf(container);
  if (text !== undefined) {
    const wanted = textOf(item) ?? fail(`a str cannot contain ${typeName(item)}`);
    meter.search(text, wanted);
    return meter.read(text).includes(meter.read(wanted));
  }
  if (!(container instanceof Map)) return meter.iterate(container).some((each) => equals(meter, each, item));
  const key = keyOf(item);
  if (typeof key === 'string') meter.read(key);
  return key !== undefined && container.has(key);
}

export const COMPARISONS = new Map<string, (meter: Meter, left: Value, right: Value) => boolean>([
  ['==', equals],
  ['!=', (meter, left, right) => !equals(meter, left, right)],
  ['<', (meter, left, right) => compare(meter, left, right) < 0],
  ['<=', (meter, left, right) => compare(meter, left, right) <= 0],
  ['>', (meter, left, right) => compare(meter, left, right) > 0],
  ['>=', (meter, left, right) => compare(meter, left, right) >= 0],
  ['in', (meter, left, right) => contains(meter, right, left)],
  ['not in', (meter, left, right) => !contains(meter, right, left)],
]);
