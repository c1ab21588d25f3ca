import type { Language, Languages } from '../rules/languages';
import { regexLanguage } from '../rules/regex';

/** Digits before and after the point, unless a bound needs more. They keep a number finite, and make it end. */
const DIGITS = { whole: 19, fraction: 17 };

/** The double next to `value`, above it or below. A bound that excludes `value` includes this. */
export function nextDouble(value: number, direction: 1 | -1): number {
  if (value === 0) return direction * Number.MIN_VALUE;
  const double = Float64Array.of(value);
  new BigInt64Array(double.buffer)[0] += BigInt(direction * Math.sign(value));
  return double[0];
}

/**
 * JSON's numbers from `min` to `max`. Rounding keeps order, so a decimal between the bounds' decimals is read as a
 * double between the bounds.
 */
export function numberLanguage(languages: Languages, isInteger: boolean, min: number, max: number): Language {
  if (min === Infinity || max === -Infinity) return languages.none;
  // The neighbours of zero stand for a bound that excludes it, and need no digits of their own.
  const bounds = [min, max].map(Math.abs).filter((bound) => bound < Infinity && bound !== Number.MIN_VALUE);
  const most = (part: 'whole' | 'fraction'): number =>
    Math.max(DIGITS[part], ...bounds.map((bound) => decimal(bound)[part].length + 1));
  const fraction = isInteger ? '' : String.raw`(\.\d{1,${most('fraction')}})?`;
  const exponent = isInteger || min > -Infinity || max < Infinity ? '' : String.raw`([eE][+-]?\d\d?)?`;
  const magnitude = regexLanguage(languages, String.raw`(0|[1-9]\d{0,${most('whole') - 1}})${fraction}${exponent}`);
  const between = (low: number, high: number): Language =>
    languages.and(
      magnitude,
      low > 0 ? above(languages, low, true) : languages.all,
      high < Infinity ? languages.not(above(languages, high, false)) : languages.all,
    );
  const negative = (): Language => languages.and(between(-max, -min), above(languages, 0, false));
  return languages.or(
    max >= 0 ? between(min, max) : languages.none,
    min < 0 ? languages.then(languages.text('-'), negative()) : languages.none,
  );
}

/** Of the unsigned decimals, those above `bound`. What it says of other texts does not matter. */
function above(languages: Languages, bound: number, orEqual: boolean): Language {
  const { all } = languages;
  const { whole, fraction } = decimal(bound);
  const from = (low: number): Language => languages.chars([[0x30 + low, 0x39]]);
  const digits = (count: number): Language => languages.then(languages.repeat(from(0), count, count), all);
  /** The digits of `text` and then `rest`, or a higher digit in the place of one. */
  const compare = (text: string, rest: Language, isWhole: boolean): Language =>
    Array.from(text).reduceRight((later, digit, index) => {
      const higher = languages.then(from(Number(digit) + 1), digits(isWhole ? text.length - index - 1 : 0));
      return languages.or(higher, languages.then(languages.text(digit), later));
    }, rest);
  const beyond = orEqual ? all : languages.then(languages.repeat(languages.text('0'), 0), from(1), all);
  const afterWhole =
    orEqual && fraction === '' ? all : languages.then(languages.text('.'), compare(fraction, beyond, false));
  return languages.or(digits(whole.length + 1), compare(whole, afterWhole, true));
}

/** The shortest digits that are read as `value`, without an exponent. */
function decimal(value: number): { whole: string; fraction: string } {
  const [mantissa, exponent] = value.toExponential().split('e');
  const point = Number(exponent) + 1;
  const digits = mantissa.replace('.', '');
  if (point <= 0) return { whole: '0', fraction: '0'.repeat(-point) + digits };
  return { whole: digits.slice(0, point).padEnd(point, '0'), fraction: digits.slice(point) };
}
