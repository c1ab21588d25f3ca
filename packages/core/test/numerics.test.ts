import { exp, log, reduce } from '@tokenstep/core';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { logProbabilities } from '../../../test/support/logits';
import { exp32 } from '../src/numerics/exp32';
import { seededRandom } from '../src/testing/random';

const relativeError = (actual: number, expected: number) => Math.abs(actual - expected) / Math.abs(expected || 1);

test("exp and log agree with the engine's own", () => {
  const random = seededRandom(1);
  let [worstExp, worstLog, worstExp32] = [0, 0, 0];
  for (let trial = 0; trial < 100_000; trial++) {
    const x = (random(2e9) / 1e9 - 1) * (trial % 2 ? 700 : 1);
    worstExp = Math.max(worstExp, relativeError(exp(x), Math.exp(x)));
    worstLog = Math.max(worstLog, relativeError(log(Math.exp(x)), Math.log(Math.exp(x))));
    worstExp32 = Math.max(worstExp32, relativeError(exp32(Math.fround(x / 9)), Math.exp(Math.fround(x / 9))));
  }
  expect(Math.max(worstExp, worstLog)).toBeLessThan(5e-16);
  expect(worstExp32).toBeLessThan(3e-7);
});

test('exp and log at their edges', () => {
  expect([0, -Infinity, Infinity, 710, -745, NaN].map(exp)).toEqual([1, 0, Infinity, Infinity, 5e-324, NaN]);
  expect([1, 0, Infinity, -1, NaN].map(log)).toEqual([0, -Infinity, Infinity, NaN, NaN]);
  expect(log(5e-324)).toBeCloseTo(-1074 * Math.LN2, 10);
});

test('reductions match a sort and float64 sums', () => {
  const logit = fc.oneof(
    fc.integer({ min: -3, max: 3 }),
    fc.float({ min: -50, max: 50, noNaN: true }),
    fc.constant(-Infinity),
  );
  const property = fc.property(
    fc.array(logit, { maxLength: 700, size: 'max' }),
    fc.integer({ min: 1, max: 40 }),
    (values, topK) => {
      const logits = Float32Array.from([0, ...values]);
      const result = reduce(logits, { topK, logSumExp: true, entropy: true });
      const ranked = [...logits].map((logit, token) => ({ token, logit })).sort((a, b) => b.logit - a.logit || 0);
      const logprobs = logProbabilities(logits);
      expect(result.topK).toEqual(ranked.slice(0, topK));
      expect(result.logSumExp).toBeCloseTo(-logprobs[0], 5);
      expect(result.entropy).toBeCloseTo(
        logprobs.reduce((sum, value) => sum - (Math.exp(value) * value || 0), 0),
        5,
      );
    },
  );
  fc.assert(property);
});
