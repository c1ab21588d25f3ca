import { createSampler } from '@tokenstep/sampler';
import { expect, test } from 'vitest';
import { logProbabilities } from '../../../test/support/logits';
import { noiseKey, uniform } from '../src/noise';

const DRAWS = 60_000;
const sampler = createSampler({ seed: 1 });
const ROW = Float32Array.from({ length: 40 }, (_, token) => 2 * Math.cos(token * token));
const probabilities = (row: Float32Array) => [...logProbabilities(row)].map(Math.exp);

/** Chi-squared as a standard normal score (Wilson and Hilferty). Beyond 4 either way has a chance of 1 in 16,000. */
function chiSquaredScore(expected: number[], drawOne: (index: number) => number, draws = DRAWS) {
  const counts = expected.map(() => 0);
  for (let index = 0; index < draws; index++) counts[drawOne(index)]++;
  const statistic = counts.reduce(
    (sum, count, cell) => sum + (count - draws * expected[cell]) ** 2 / (draws * expected[cell]),
    0,
  );
  const variance = 2 / (9 * (expected.length - 1));
  return Math.abs(Math.cbrt(statistic / (expected.length - 1)) - 1 + variance) / Math.sqrt(variance);
}

const growing: number[] = [];
const WAYS: Record<string, (row: Float32Array, index: number) => number> = {
  seeds: (row, seed) => sampler.sample(row, [], { seed }),
  'the high bits of seeds': (row, index) => sampler.sample(row, [], { seed: index * 2 ** 32 }),
  completions: (row, completion) => sampler.sample(row, [], { completion }),
  'last tokens': (row, token) => sampler.sample(row, [5, token]),
  'positions with the same last tokens'(row, index) {
    while (growing.length < index) growing.push(7);
    growing.length = index;
    return sampler.sample(row, growing);
  },
};

test.each(Object.keys(WAYS))('draws follow the distribution across %s, and neighbours are independent', (name) => {
  expect(chiSquaredScore(probabilities(ROW), (index) => WAYS[name](ROW, index))).toBeLessThan(4);
  const flat = new Float32Array(8);
  const pair = (index: number) => 8 * WAYS[name](flat, 2 * index) + WAYS[name](flat, 2 * index + 1);
  expect(chiSquaredScore(Array(64).fill(1 / 64), pair, DRAWS / 2)).toBeLessThan(4);
});

test('the test tells a temperature of 1.05 from 1', () => {
  const warm = createSampler({ temperature: 1.05 });
  expect(chiSquaredScore(probabilities(ROW), (seed) => warm.sample(ROW, [], { seed }))).toBeGreaterThan(4);
});

test('draws follow a scaled and truncated distribution', () => {
  const narrow = createSampler({ temperature: 0.5, topK: 3 });
  const row = Float32Array.of(1, 0.5, 0, -0.1);
  expect(
    chiSquaredScore(probabilities(Float32Array.of(2, 1, 0)), (seed) => narrow.sample(row, [], { seed })),
  ).toBeLessThan(4);
});

test('a long tail gets its share, evenly', () => {
  const row = new Float32Array(2049).fill(Math.log(2048), 2048);
  const expected = [...Array(256).fill(0.5 / 256), 0.5];
  expect(chiSquaredScore(expected, (seed) => sampler.sample(row, [], { seed }) >> 3, 30_000)).toBeLessThan(4);
});

test.each([1, 2, 256, 65_536])('the noise of tokens %i apart is independent', (gap) => {
  const cell = (seed: number) =>
    [0, gap].reduce((sum, token) => 16 * sum + Math.floor(16 * uniform(noiseKey([], { seed }), token)), 0);
  expect(chiSquaredScore(Array(256).fill(1 / 256), cell, 200_000)).toBeLessThan(4);
});

test('skipping the candidates that cannot win changes nothing', () => {
  const row = Float32Array.from({ length: 3000 }, (_, token) => 3 * Math.sin(token * token));
  for (let seed = 0; seed < 200; seed++) {
    const key = noiseKey([], { seed });
    const scores = [...row].map((logit, token) => logit - Math.log(-Math.log1p(-uniform(key, token))));
    expect(sampler.sample(row, [], { seed })).toBe(scores.indexOf(Math.max(...scores)));
  }
});

test('exactly the last 64 tokens of the history count', () => {
  const history = Array(100).fill(3);
  expect(noiseKey(history.with(35, 4), {})).toEqual(noiseKey(history, {}));
  expect(noiseKey(history.with(36, 4), {})).not.toEqual(noiseKey(history, {}));
});

test('the mapping from seeds to tokens never changes', () => {
  const tokens = (seed: number, completion: number) => {
    const history = [1, 2, 3];
    while (history.length < 100) history.push(createSampler({ seed }).sample(ROW, history, { completion }));
    return [...history.slice(3, 9), ...history.slice(-4)].join(' ');
  };
  expect([tokens(0, 0), tokens(7, 0), tokens(7, 1), tokens(2 ** 53 - 1, 0)]).toMatchInlineSnapshot(`
    [
      "17 37 17 17 5 17 31 30 12 38",
      "10 8 34 17 32 35 31 14 27 36",
      "39 32 28 32 37 31 0 29 32 39",
      "13 2 35 22 35 9 35 28 37 5",
    ]
  `);
});
