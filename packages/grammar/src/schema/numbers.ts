import type { Edge, Language } from '../language/language';
import type { Languages } from '../language/languages';
import { builtIn } from '../language/regex';
import { bigMax, bigMin, DIGITS, NumberSet, type NumberRules } from './number-set';

const [ZERO, NINE, POINT] = [0x30, 0x39, 0x2e];

const POSITIVE = String.raw`[1-9]\d{0,${DIGITS.whole - 1}}`;
const ANY_INTEGER = `0|-?${POSITIVE}`;
const ANY_NUMBER = String.raw`-?(0|${POSITIVE})(\.\d{1,${DIGITS.fraction}})?([eE][+-]?\d\d?)?`;

/** The JSON of the numbers that some rules allow. Only a number with no rules may have an exponent. */
export function numberLanguage(languages: Languages, rules: NumberRules): Language {
  const { min, max, isInteger, bits, multipleOf, notMultipleOf, otherThan } = rules;
  const isUnbounded = min === -Infinity && max === Infinity && bits === Infinity;
  if (isUnbounded && multipleOf.length + notMultipleOf.length + otherThan.length === 0)
    return builtIn(isInteger ? ANY_INTEGER : ANY_NUMBER);

  return languages.cached(`#${[min, max, isInteger, bits, multipleOf, notMultipleOf, otherThan].join(' ')}`, () => {
    languages.budget.spend(16 * (1 + otherThan.length));
    const set = new NumberSet(rules);
    return languages.or(
      set.intervals.flatMap(([low, high]) => [
        unsigned(languages, set, bigMax(low, 0n), high),
        languages.then(languages.text('-'), unsigned(languages, set, bigMax(-high, 1n), -low)),
      ]),
    );
  });
}

/**
 * The members of a set from `low` to `high`, written without a sign. The digits so far leave an interval for each length
 * that the number may still reach, and arithmetic tells whether one of those intervals has a member.
 */
function unsigned(languages: Languages, set: NumberSet, low: bigint, high: bigint): Language {
  const { none, empty } = languages;
  const { unit, places, isDense } = set;

  /** These two ask about the `width` numbers from `first` on. */
  function hasMember(first: bigint, width: bigint): boolean {
    languages.budget.spend(1 / 2);
    return set.firstFrom(bigMax(first, low), bigMin(first + width - 1n, high)) !== undefined;
  }
  const hasAll = (first: bigint, width: bigint): boolean => isDense && low <= first && first + width - 1n <= high;

  const digits = (min: number, max: number): Language => languages.repeat(languages.chars([[ZERO, NINE]]), min, max);

  function anyFraction(): Language {
    return languages.or([empty, languages.then(languages.chars([[POINT, POINT]]), digits(1, places))]);
  }

  function digitEdges(next: (digit: bigint) => Language): Edge[] {
    const edges = Array.from({ length: 10 }, (_, at) => ({ low: ZERO + at, high: ZERO + at, next: next(BigInt(at)) }));
    return edges.filter((edge) => edge.next !== none);
  }

  /** After some digits of the fraction, or none. They make `value`, and `left` more may follow. */
  function fraction(value: bigint, width: bigint, left: number): Language {
    if (!hasMember(value, width)) return none;
    const hasDigit = left < places;
    if (left === 0 || hasAll(value, width)) return digits(hasDigit ? 0 : 1, left);
    const tenth = width / 10n;
    return languages.lazy(hasDigit && hasMember(value, 1n), () =>
      digitEdges((digit) => fraction(value + digit * tenth, tenth, left - 1)),
    );
  }

  /** After the first digits before the point, which make `prefix`. */
  function whole(prefix: bigint): Language {
    /** The counts of further digits that leave a member. */
    const counts: number[] = [];
    let isUniform = true;
    for (let count = 0, width = unit; isUniform && prefix * width <= high; count++, width *= 10n) {
      if (hasMember(prefix * width, width)) {
        counts.push(count);
        isUniform = hasAll(prefix * width, width);
      }
      // Nothing but a fraction follows a leading zero.
      if (prefix === 0n) break;
    }
    if (counts.length === 0) return none;
    if (isUniform) return languages.then(digits(counts[0], counts[counts.length - 1]), anyFraction());

    return languages.lazy(hasMember(prefix * unit, 1n), () => {
      const afterPoint = places > 0 ? fraction(prefix * unit, unit, places) : none;
      const more = prefix === 0n ? [] : digitEdges((digit) => whole(10n * prefix + digit));
      return afterPoint === none ? more : [{ low: POINT, high: POINT, next: afterPoint }, ...more];
    });
  }

  return set.firstFrom(low, high) === undefined ? none : languages.lazy(false, () => digitEdges(whole));
}
