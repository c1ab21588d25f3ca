import { powerOfTwo } from './elementary';

const { fround } = Math;

const LOG2E = fround(Math.LOG2E);
const LN2_HIGH = 355 / 512;
const LN2_LOW = fround(Math.LN2 - LN2_HIGH);
/** Adding 1.5 * 2^23 rounds a small float32 to an integer. */
const ROUNDER = 12582912;
const TAYLOR = [1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1].map(fround);

/** Below this, `exp32` is zero. */
export const EXP32_FLOOR = -87;

/** The kernels' float32 `exp` (native/cpp/recipe/math.h), operation for operation, for `x` up to 88. */
export function exp32(x: number): number {
  if (x < EXP32_FLOOR) return 0;
  const n = fround(fround(x * LOG2E) + ROUNDER) - ROUNDER;
  const r = fround(fround(x - n * LN2_HIGH) - fround(n * LN2_LOW));
  let series = TAYLOR[0];
  for (let term = 1; term < TAYLOR.length; term++) series = fround(fround(series * r) + TAYLOR[term]);
  return fround(series * powerOfTwo(n));
}
