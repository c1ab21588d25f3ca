import { calculate } from './arithmetic';
import { COMPARISONS, equals } from './compare';
import type { Meter } from './meter';
import { str } from './print';
import { isLower, isUpper } from './string-methods';
import { fail, Float, Items, listOf, Markup, numberOf, textOf, type Value } from './values';

type Test = (value: Value, other: Value, meter: Meter) => boolean;

const hasRemainder = (meter: Meter, value: Value, divisor: Value, remainder: number): boolean =>
  equals(meter, calculate(meter, '%', value, divisor), remainder);

const isIterable = (value: Value): boolean =>
  value === undefined || value instanceof Map || (textOf(value) ?? listOf(value)) !== undefined;

const TESTS = new Map<string, Test>(
  Object.entries({
    defined: (value) => value !== undefined,
    undefined: (value) => value === undefined,
    none: (value) => value === null,
    true: (value) => value === true,
    false: (value) => value === false,
    boolean: (value) => typeof value === 'boolean',
    integer: (value) => typeof value === 'number',
    float: (value) => value instanceof Float,
    number: (value) => numberOf(value) !== undefined,
    string: (value) => textOf(value) !== undefined,
    mapping: (value) => value instanceof Map,
    iterable: isIterable,
    sequence: (value) => (value instanceof Items ? ['tuple', 'range'].includes(value.kind) : isIterable(value)),
    callable: (value) => value === undefined || typeof value === 'function',
    escaped: (value) => value instanceof Markup,
    sameas: (value, other, meter) => (typeof value === 'string' ? equals(meter, value, other) : value === other),
    lower: (value, _, meter) => isLower(meter.read(str(meter, value))),
    upper: (value, _, meter) => isUpper(meter.read(str(meter, value))),
    even: (value, _, meter) => hasRemainder(meter, value, 2, 0),
    odd: (value, _, meter) => hasRemainder(meter, value, 2, 1),
    divisibleby: (value, other, meter) => hasRemainder(meter, value, other, 0),
  } satisfies Record<string, Test>),
);

const COMPARISON_NAMES = new Map(
  Object.entries({
    eq: '==',
    equalto: '==',
    ne: '!=',
    lt: '<',
    lessthan: '<',
    le: '<=',
    gt: '>',
    greaterthan: '>',
    ge: '>=',
  }),
);

/** Jinja's `value is name(other)`. */
export function passesTest(meter: Meter, name: string, value: Value, other: Value): boolean {
  const test = TESTS.get(name);
  if (test) return test(value, other, meter);
  const comparison = COMPARISONS.get(COMPARISON_NAMES.get(name) ?? name) ?? fail(`there is no test ${name}`);
  return comparison(meter, value, other);
}
