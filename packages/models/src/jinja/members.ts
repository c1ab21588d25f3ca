// What `.name`, `[key]` and `[start:stop:step]` give, as in Jinja's immutable sandbox.
import { like } from './arithmetic';
import { charsOf } from './characters';
import { contains, equals } from './compare';
import type { Meter } from './meter';
import { found, STRING_METHODS } from './string-methods';
import { fail, Items, keyOf, listOf, Namespace, textOf, tuple, typeName } from './values';
import type { Arguments, Callable, Dict, Key, Value } from './values';

const DICT_METHODS = new Map<string, (dict: Dict, args: Arguments, meter: Meter) => Value>([
  ['keys', (dict, _, meter) => new Items('dict_keys', meter.iterate(dict))],
  [
    'values',
    (dict, _, meter) =>
      new Items(
        'dict_values',
        meter.iterate(dict).map((key) => dict.get(key as Key)),
      ),
  ],
  ['items', (dict, _, meter) => new Items('dict_items', pairsOf(meter, dict))],
  ['copy', (dict) => dict],
  [
    'get',
    (dict, { positional }, meter) => {
      if (contains(meter, dict, positional[0])) return dict.get(keyOf(positional[0]) as Key);
      return positional.length > 1 ? positional[1] : null;
    },
  ],
]);

const LIST_METHODS = new Map<string, (list: readonly Value[], isWanted: (item: Value) => boolean) => Value>([
  ['index', (list, isWanted) => found(list.findIndex(isWanted))],
  ['count', (list, isWanted) => list.filter(isWanted).length],
  ['copy', (list) => [...list]],
]);

export function pairsOf(meter: Meter, dict: Dict): Items[] {
  meter.makeList(dict.size);
  return Array.from(dict, ([key, value]) => tuple(key, value));
}

/** A method comes before a key of the same name, so `schema.items()` works on the schema of an array. */
export function getAttribute(meter: Meter, owner: Value, name: string): Value {
  return methodOf(meter, owner, name) ?? ownItem(meter, owner, name);
}

/** Here the key comes first. */
export function getItem(meter: Meter, owner: Value, key: Value): Value {
  const item = ownItem(meter, owner, key);
  return item === undefined && typeof key === 'string' ? methodOf(meter, owner, key) : item;
}

function ownItem(meter: Meter, owner: Value, given: Value): Value {
  const key = keyOf(given);
  if (typeof key === 'string') meter.read(key);
  if (owner === undefined) return fail(`it reads ${String(key)} of an undefined value`);
  if (key === undefined) return undefined;
  if (owner instanceof Map) return owner.get(key);
  if (owner instanceof Namespace) return owner.attributes.get(String(key));
  if (typeof key !== 'number') return undefined;
  const text = textOf(owner);
  return (text === undefined ? listOf(owner) : charsOf(meter.read(text)))?.at(key);
}

function methodOf(meter: Meter, owner: Value, name: string): Callable | undefined {
  if (owner instanceof Map) {
    const method = DICT_METHODS.get(name);
    return method && ((args) => method(owner, args, meter));
  }
  const text = textOf(owner);
  if (text !== undefined) {
    const method = STRING_METHODS.get(name);
    return method && ((args) => method(meter.read(text), readArguments(meter, args), meter));
  }
  const method = listOf(owner) && LIST_METHODS.get(name);
  return method && ((args) => method(meter.iterate(owner), (item) => equals(meter, item, args.get(0, 'value'))));
}

/** Pays for the texts among some arguments. */
export function readArguments(meter: Meter, args: Arguments): Arguments {
  for (const value of [...args.positional, ...args.named.values()]) meter.read(textOf(value) ?? '');
  return args;
}

export function getSlice(meter: Meter, owner: Value, bounds: Arguments): Value {
  const text = textOf(owner);
  const all = text === undefined ? listOf(owner) : charsOf(meter.read(text));
  if (all === undefined) return fail(`${typeName(owner)} cannot be sliced`);
  const step = bounds.integer(2, 'step', 1) || fail('a slice has a step of 0');
  const [lowest, highest] = step > 0 ? [0, all.length] : [-1, all.length - 1];
  const [start, stop] = (step > 0 ? [lowest, highest] : [highest, lowest]).map((byDefault, index) => {
    if ((bounds.positional[index] ?? null) === null) return byDefault;
    const bound = bounds.integer(index, 'a bound of a slice');
    return Math.min(Math.max(bound < 0 ? bound + all.length : bound, lowest), highest);
  });
  if (typeof all === 'string' && step === 1) return all.slice(start, stop);
  const length = Math.max(0, Math.ceil((stop - start) / step));
  meter.makeList(length);
  const items = Array.from({ length }, (_, index) => all[start + index * step]);
  return text === undefined ? like(owner, items) : (items as string[]).join('');
}
