import { escapeHtml } from './characters';
import { formatWithPercent } from './format';
import type { Meter } from './meter';
import { str } from './print';
import { fail, Float, Items, listOf, Markup, numberOf, textOf, typeName, type Value } from './values';

export type Operator = '+' | '-' | '*' | '/' | '//' | '%' | '**' | '~';

/** Python's operators, and Jinja's `~`, which joins any two values as text. */
export function calculate(meter: Meter, operator: Operator, left: Value, right: Value): Value {
  if (operator === '~') return concatenate(meter, str(meter, left), str(meter, right));
  const [leftNumber, rightNumber] = [numberOf(left), numberOf(right)];
  if (leftNumber !== undefined && rightNumber !== undefined) {
    const result = onNumbers(operator, leftNumber, rightNumber);
    const isFloat = left instanceof Float || right instanceof Float || operator === '/' || !Number.isInteger(result);
    if (!Number.isFinite(result) && Number.isFinite(leftNumber + rightNumber))
      fail('a number is too large, or divided by zero');
    return isFloat ? new Float(result) : result + 0;
  }

  let result: Value;
  if (operator === '+') result = add(meter, left, right);
  if (operator === '*') result = leftNumber === undefined ? repeat(meter, left, right) : repeat(meter, right, left);
  if (operator === '%' && typeof left === 'string') result = formatWithPercent(meter, left, right);
  return result ?? fail(`${operator} cannot take ${typeName(left)} and ${typeName(right)}`);
}

function onNumbers(operator: Exclude<Operator, '~'>, left: number, right: number): number {
  switch (operator) {
    case '+':
      return left + right;
    case '-':
      return left - right;
    case '*':
      return left * right;
    case '/':
      return left / right;
    case '//':
      return Math.floor(left / right);
    case '%': {
      // The result has the sign of the divisor.
      const remainder = left % right;
      return remainder !== 0 && remainder < 0 !== right < 0 ? remainder + right : remainder;
    }
    case '**':
      return power(left, right);
  }
}

/** By squaring, since the last bits of JavaScript's own power differ between engines. */
function power(base: number, exponent: number): number {
  if (exponent === 0.5) return Math.sqrt(base);
  if (!Number.isSafeInteger(exponent)) return fail('an exponent must be whole');
  if (exponent < 0) return 1 / power(base, -exponent);
  if (exponent === 0) return 1;
  return power(base * base, Math.floor(exponent / 2)) * (exponent % 2 === 1 ? base : 1);
}

export function concatenate(meter: Meter, left: string, right: string): string {
  meter.checkLength(left.length + right.length);
  return left + right;
}

/** Undefined if the two cannot be added. */
function add(meter: Meter, left: Value, right: Value): Value {
  if (typeof left === 'string' && typeof right === 'string') return concatenate(meter, left, right);
  if (textOf(left) !== undefined && textOf(right) !== undefined)
    return new Markup(concatenate(meter, toMarkup(meter, left).text, toMarkup(meter, right).text));
  const [lefts, rights] = [listOf(left), listOf(right)];
  if (!lefts || !rights || typeName(left) !== typeName(right)) return undefined;
  // Templates gather lists item by item, and copying one is quick.
  meter.makeText(lefts.length + rights.length);
  return like(left, lefts.concat(rights));
}

function repeat(meter: Meter, value: Value, times: Value): Value {
  if (typeof times !== 'number' && typeof times !== 'boolean') return undefined;
  const count = Math.max(0, Number(times));
  const [text, items] = [textOf(value), listOf(value)];
  if (text !== undefined) {
    meter.makeText(text.length * count);
    return text.repeat(count);
  }
  if (!items) return undefined;
  meter.makeList(items.length * count);
  return like(
    value,
    Array.from({ length: items.length * count }, (_, index) => items[index % items.length]),
  );
}

/** A list or a tuple, whichever `model` is. */
export function like(model: Value, items: Value[]): Value {
  return model instanceof Items ? new Items(model.kind, items) : items;
}

export function toMarkup(meter: Meter, value: Value): Markup {
  return value instanceof Markup ? value : new Markup(escapeHtml(meter.read(str(meter, value))));
}
