// `Math.exp` and `Math.log` differ between engines and processors. These use only operations that IEEE 754 defines
// to the last bit.

const bits = new DataView(new ArrayBuffer(8));

// ln 2 in two parts. The first has 32 significant bits, so its product with any exponent is exact.
const LN2_HIGH = 2977044471 / 4294967296;
const LN2_LOW = 1.9082149292705877e-10;

/** 2 to the power of an integer from -1022 to 1023. */
export function powerOfTwo(exponent: number): number {
  bits.setUint32(0, (exponent + 1023) << 20);
  bits.setUint32(4, 0);
  return bits.getFloat64(0);
}

/** e to the power of `x`, within two units in the last place, with the same bits on every engine. */
export function exp(x: number): number {
  if (x > 710) return Infinity;
  if (x < -746) return 0;
  const n = Math.round(x * Math.LOG2E);
  const r = x - n * LN2_HIGH - n * LN2_LOW;
  let series = 1;
  for (let term = 13; term > 0; term--) series = 1 + (series * r) / term;
  // In two halves, since 2^n itself may be out of range.
  return series * powerOfTwo(n >> 1) * powerOfTwo(n - (n >> 1));
}

/** The natural logarithm of `x`, within two units in the last place, with the same bits on every engine. */
export function log(x: number): number {
  if (x === 0) return -Infinity;
  if (x === Infinity) return x;
  if (!(x > 0)) return NaN;
  const lift = x < 1e-300 ? 64 : 0; // subnormal numbers have no leading 1
  bits.setFloat64(0, x * powerOfTwo(lift));
  const high = bits.getUint32(0);
  let n = (high >>> 20) - 1023 - lift;
  bits.setUint32(0, (high & 0xfffff) | 0x3ff00000);
  let mantissa = bits.getFloat64(0);
  if (mantissa > Math.SQRT2) {
    mantissa /= 2;
    n++;
  }
  // ln m = 2 (s + s^3/3 + s^5/5 + ...), where s = (m - 1) / (m + 1).
  const s = (mantissa - 1) / (mantissa + 1);
  let series = 0;
  for (let term = 21; term > 1; term -= 2) series = (series + 1 / term) * s * s;
  return n * LN2_HIGH + (2 * s + (2 * s * series + n * LN2_LOW));
}
