import { composeSampler, createSampler, temperature, topP } from '@tokenstep/sampler';
import { expect, test } from 'vitest';
import { seededRandom } from '../../core/src/testing/random';
import { expectError } from '../../../test/support/errors';
import { Candidates } from '../src/candidates';
import { keepLikeliest } from '../src/mass';
import { draw, noiseKey } from '../src/noise';
import { drawFromNucleus } from '../src/nucleus-draw';

const SIZE = 3000;
const random = seededRandom(1);
const bell = () => (random(1000) + random(1000) + random(1000)) / 500 - 3;

const ROWS: Record<string, (token: number) => number> = {
  'a power law': () => -1.5 * Math.log(1 + random(SIZE)) + bell(),
  'a few peaks over a heavy tail': (token) => (token % 701 === 700 ? 9 : 0) + bell(),
  'a rising row': (token) => token / 150,
  'many ties': () => Math.round(3 * bell()),
  'a mask': () => (random(4) > 0 ? -Infinity : 4 * bell()),
  'large logits': () => 1e6 + 3 * bell(),
};

test.each(Object.keys(ROWS))('on %s, a quick draw is the draw from the nucleus', (name) => {
  const row = Float32Array.from({ length: SIZE }, (_, token) => ROWS[name](token));
  let [decided, outsideNucleus] = [0, 0];
  for (const share of [0, 0.3, 0.9, 0.95, 0.9999]) {
    for (const scale of [0.5, 1.25, 1e7]) {
      const [whole, nucleus] = [0, 1].map(() => Object.assign(new Candidates().viewRow(row), { scale }));
      keepLikeliest(nucleus, share);
      for (let seed = 0; seed < 60; seed++) {
        const key = noiseKey([], { seed });
        const token = drawFromNucleus(whole, share, key);
        if (token === undefined) continue;
        expect(token).toBe(draw(nucleus, key));
        decided++;
        if (token !== draw(whole, key)) outsideNucleus++;
      }
    }
  }
  expect(decided).toBeGreaterThan(300);
  expect(outsideNucleus).toBeGreaterThan(0);
});

test('a sampler gives the same tokens whether or not top-p is its last processor', () => {
  const row = Float32Array.from({ length: SIZE }, (_, token) => ROWS['a power law'](token));
  const last = createSampler({ temperature: 0.5, topP: 0.9 });
  const notLast = composeSampler([temperature(0.5), topP(0.9), temperature(1)]);
  const tokens = [last, notLast].map((sampler) =>
    Array.from({ length: 400 }, (_, seed) => sampler.sample(row, [], { seed })),
  );
  expect(tokens[0]).toEqual(tokens[1]);
});

test.each([
  ['NaN', new Float32Array(SIZE).fill(NaN, SIZE - 1)],
  ['Infinity', new Float32Array(SIZE).fill(Infinity, SIZE - 1)],
  ['every token masked', new Float32Array(SIZE).fill(-Infinity)],
])('a long row with %s is refused', async (_, row) => {
  await expectError(() => createSampler({ topP: 0.9 }).sample(row, []), 'INVALID_LOGITS');
});
