import { leastCommonMultiple, nextDouble, placesOf, powerOfTen, toScaled } from './decimal';

/** All that a schema asks of a number. */
export interface NumberRules {
  readonly min: number;
  readonly max: number;
  readonly isInteger: boolean;
  /** The width of a signed integer that holds it, or Infinity. */
  readonly bits: number;
  readonly multipleOf: readonly number[];
  readonly notMultipleOf: readonly number[];
  readonly otherThan: readonly number[];
}

/** Digits before and after the point, unless a bound needs more. They keep a number finite, and make it end. */
export const DIGITS = { whole: 19, fraction: 17 };

/** A decimal of this many digits survives being read as a double, so a multiple stays one. */
const EXACT_DIGITS = 15;

/** The digits after the point of a number that must not be a multiple of something, such as of 1. */
const PLACES_OF_NON_MULTIPLE = 6;

export type Interval = readonly [low: bigint, high: bigint];

/**
 * The numbers that some rules allow and that a grammar writes. Each is held as an integer: the number times `unit`.
 * Rounding keeps order, so a decimal between the bounds' decimals is read as a double between the bounds.
 */
export class NumberSet {
  /** The most digits after the point. */
  readonly places: number;
  readonly unit: bigint;
  /** Sorted and apart, and none is without a member. */
  readonly intervals: readonly Interval[];
  /** A member is a multiple of `step`, and of none of `avoided`. */
  private readonly step: bigint;
  private readonly avoided: readonly bigint[];

  constructor({ min, max, isInteger, bits, multipleOf, notMultipleOf, otherThan }: NumberRules) {
    const ranges = rangesWithout(min, max, otherThan);
    // The neighbours of zero stand for a bound that excludes it, and need no digits of their own.
    const bounds = ranges.flat().filter((bound) => Number.isFinite(bound) && Math.abs(bound) !== Number.MIN_VALUE);
    const divisors = [...multipleOf, ...notMultipleOf];
    const needsOwnStep = !isInteger && multipleOf.length === 0 && notMultipleOf.length > 0;
    let stepPlaces = Math.max(0, ...divisors.map(placesOf));
    if (needsOwnStep) stepPlaces = Math.max(stepPlaces + 1, PLACES_OF_NON_MULTIPLE);
    const places = isInteger
      ? stepPlaces
      : Math.max(stepPlaces, DIGITS.fraction, ...bounds.map((bound) => placesOf(bound) + 1));

    this.places = isInteger ? 0 : places;
    this.unit = powerOfTen(places);
    const steps = multipleOf.map((step) => toScaled(step, places));
    if (isInteger) steps.push(this.unit);
    if (needsOwnStep) steps.push(powerOfTen(places - stepPlaces));
    this.step = steps.reduce(leastCommonMultiple, 1n);
    this.avoided = notMultipleOf.map((step) => toScaled(step, places));

    const within = (lowest: bigint, highest: bigint): Interval[] =>
      ranges
        .map(([low, high]): Interval => [
          low === -Infinity ? lowest : bigMax(lowest, toScaled(low, places, 1)),
          high === Infinity ? highest : bigMin(highest, toScaled(high, places, -1)),
        ])
        .filter(([low, high]) => this.firstFrom(low, high) !== undefined);

    const wholeDigits = Math.max(
      DIGITS.whole,
      ...bounds.map((bound) => String(toScaled(Math.abs(bound), 0)).length + 1),
    );
    const limit = bits < Infinity ? (1n << BigInt(bits - 1)) * this.unit : powerOfTen(wholeDigits + places);
    const lowest = bits < Infinity ? -limit : 1n - limit;
    const exactLimit =
      isInteger || stepPlaces === 0
        ? BigInt(Number.MAX_SAFE_INTEGER) * this.unit
        : powerOfTen(EXACT_DIGITS + places - stepPlaces) - 1n;
    const exact = divisors.length > 0 ? within(bigMax(lowest, -exactLimit), bigMin(limit - 1n, exactLimit)) : [];
    this.intervals = exact.length > 0 ? exact : within(lowest, limit - 1n);
  }

  /** Whether every number within the intervals that can be written is a member. */
  get isDense(): boolean {
    return this.step === 1n && this.avoided.length === 0;
  }

  /** The lowest number from `low` to `high` that is the right kind of multiple. */
  firstFrom(low: bigint, high: bigint): bigint | undefined {
    const { step, avoided } = this;
    if (avoided.some((divisor) => step % divisor === 0n)) return undefined;
    const toNextMultiple = ((-low % step) + step) % step;
    for (let member = low + toNextMultiple; member <= high; member += step)
      if (avoided.every((divisor) => member % divisor !== 0n)) return member;
    return undefined;
  }

  /** Every member, or undefined if there are more than `most`. */
  list(most: number): number[] | undefined {
    const members: number[] = [];
    const places = String(this.unit).length - 1;
    for (const [low, high] of this.intervals) {
      for (let member = this.firstFrom(low, high); member !== undefined; member = this.firstFrom(member + 1n, high))
        if (members.push(Number(`${member}e-${places}`)) > most) return undefined;
    }
    return members;
  }
}

function rangesWithout(min: number, max: number, values: readonly number[]): [number, number][] {
  const ranges: [number, number][] = [];
  let low = min;
  for (const value of values.filter((each) => min <= each && each <= max).sort((a, b) => a - b)) {
    ranges.push([low, nextDouble(value, -1)]);
    low = nextDouble(value, 1);
  }
  ranges.push([low, max]);
  return ranges.filter(([first, last]) => first <= last && first < Infinity && last > -Infinity);
}

export const bigMin = (left: bigint, right: bigint): bigint => (left < right ? left : right);
export const bigMax = (left: bigint, right: bigint): bigint => (left > right ? left : right);
