/** A number as its shortest decimal, which is `digits` times ten to the power of `exponent`. */
interface Decimal {
  readonly digits: bigint;
  readonly exponent: number;
}

function toDecimal(value: number): Decimal {
  if (Number.isSafeInteger(value)) return { digits: BigInt(value), exponent: 0 };
  const [mantissa, power] = value.toExponential().split('e');
  const [whole, fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(power) - fraction.length };
}

/** How many digits a number has after its point. */
export function placesOf(value: number): number {
  return Number.isInteger(value) ? 0 : -toDecimal(value).exponent;
}

export function powerOfTen(exponent: number): bigint {
  return BigInt('1'.padEnd(exponent + 1, '0'));
}

/** A number as a count of its `places`-th decimal, rounded up (1) or down (-1) where it has more. */
export function toScaled(value: number, places: number, direction: 1 | -1 = 1): bigint {
  const { digits, exponent } = toDecimal(value);
  if (exponent + places >= 0) return digits * powerOfTen(exponent + places);
  const divisor = powerOfTen(-exponent - places);
  const towardZero = digits / divisor;
  const isAwayFromZero = digits % divisor !== 0n && Math.sign(value) === direction;
  return isAwayFromZero ? towardZero + BigInt(direction) : towardZero;
}

/** In decimal, as a schema's author means it. Dividing the doubles would deny that 0.07 is a multiple of 0.01. */
export function isMultiple(value: number, step: number): boolean {
  const places = Math.max(placesOf(value), placesOf(step));
  return toScaled(value, places) % toScaled(step, places) === 0n;
}

/** The double next to `value`, above it or below. A bound that excludes `value` includes this. */
export function nextDouble(value: number, direction: 1 | -1): number {
  if (value === 0) return direction * Number.MIN_VALUE;
  const double = Float64Array.of(value);
  new BigInt64Array(double.buffer)[0] += BigInt(direction * Math.sign(value));
  return double[0];
}

export function leastCommonMultiple(left: bigint, right: bigint): bigint {
  let [divisor, remainder] = [left, right];
  while (remainder !== 0n) [divisor, remainder] = [remainder, divisor % remainder];
  return (left / divisor) * right;
}
