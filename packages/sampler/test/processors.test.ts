import { reduce } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import * as sampler from '@tokenstep/sampler';
import {
  createSampler,
  dry,
  penalties,
  topK,
  topNSigma,
  topP,
  xtc,
  type Processor,
  type SamplerOptions,
} from '@tokenstep/sampler';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { logProbabilities } from '../../../test/support/logits';
import { readFixture } from '../../../test/support/sources';

function run(processor: Processor, logits: ArrayLike<number>, history: number[] = [], context = {}) {
  const row = Float32Array.from(logits);
  processor(row, history, context);
  return [...row];
}
const kept = (row: number[]) => row.flatMap((logit, token) => (logit > -Infinity ? [token] : []));
const closeTo = (row: number[]) => row.map((logit) => (Number.isFinite(logit) ? expect.closeTo(logit, 4) : logit));

describe('as transformers has them', () => {
  const { history, rows, ...cases } = readFixture('processors.json');
  const masked = (row: (number | null)[]) => row.map((logit) => logit ?? -Infinity);
  const makers: Record<string, (value: number) => Processor> = {
    ...(sampler as object),
    repeat: (repeat) => penalties({ repeat }),
    repeatAfterPrompt: (repeat) => (logits, tokens) =>
      penalties({ repeat, includePrompt: false })(logits, tokens, { promptLength: 37 }),
    bias: (bias) => sampler.logitBias({ 7: bias }),
    allowed: (step) => sampler.allowedTokens(Array.from({ length: 14 }, (_, index) => 1 + index * step)),
  };

  test.each(Object.keys(cases))('%s', (name) => {
    const processors = name.split(', ').map((part) => makers[part.split(' ')[0]](Number(part.split(' ')[1])));
    const context = { promptLength: 10, stopTokens: [2] };
    const actual = rows.map((row: number[]) =>
      processors.reduce((logits, each) => run(each, logits, history, context), masked(row)),
    );
    expect(actual).toEqual(cases[name].map(masked).map(closeTo));
  });

  test("createSampler's order is that of the chain", () => {
    const options = { typicalP: 0.9, minP: 0.05, topP: 0.99, topK: 20, temperature: 0.7, repeatPenalty: 1.3 };
    const [whole, plain] = [createSampler(options), createSampler()];
    const chain = cases[Object.keys(cases).at(-1) as string];
    for (let seed = 0; seed < 300; seed++) {
      const [before, after] = [rows, chain].map((list) => Float32Array.from(masked(list[seed % 3])));
      expect(whole.sample(before, history, { seed })).toBe(plain.sample(after, history, { seed }));
    }
  });
});

test('top-k and top-p keep what a sort would, ties included', () => {
  const logit = fc.oneof(
    fc.integer({ min: -4, max: 2 }),
    fc.float({ min: -40, max: 8, noNaN: true }),
    fc.constant(-Infinity),
  );
  const property = fc.property(
    fc.array(logit, { maxLength: 400, size: 'max' }),
    fc.nat(50),
    fc.double({ min: 0, max: 1, noNaN: true }),
    (rest, k, p) => {
      const row = [0, ...rest];
      const ranked = kept(row).sort((a, b) => row[b] - row[a]);
      const best = (count: number) => ranked.slice(0, count).sort((a, b) => a - b);
      expect(kept(run(topK(k), row))).toEqual(best(k || Infinity));

      const logprobs = logProbabilities(Float32Array.from(row));
      const mass = (tokens: number[]) => tokens.reduce((sum, token) => sum + Math.exp(logprobs[token]), 0);
      const nucleus = kept(run(topP(p), row));
      expect(nucleus).toEqual(best(Math.max(1, nucleus.length)));
      expect(mass(nucleus)).toBeGreaterThan(p - 1e-5);
      if (p < 1) expect(mass(best(nucleus.length - 1))).toBeLessThan(p + 1e-5);
    },
  );
  fc.assert(property, { numRuns: 500 });
});

test('frequency and presence penalties count within their span', () => {
  const penalty = penalties({ frequency: 0.5, presence: 2, lastN: 4 });
  expect(run(penalty, [1, 1, 1, 1], [3, 0, 0, 0, 1])).toEqual([-2.5, -1.5, 1, 1]);
});

test('top-n-sigma measures the spread of the unmasked logits', () => {
  const row = [9, 7, 5, 5, 4, 4, 4, 2, -Infinity]; // a standard deviation of 2
  expect([0.9, 1.1, 2.1].map((n) => kept(run(topNSigma(n), row)))).toEqual([[0], [0, 1], [0, 1, 2, 3]]);
});

test('XTC drops all top choices but the least, as often as it is told to', () => {
  const row = [0.5, 0.25, 0.15, 0.06, 0.04].map(Math.log);
  expect(kept(run(xtc({ probability: 1 }), row))).toEqual([2, 3, 4]);
  expect(kept(run(xtc({ probability: 1, threshold: 0.3 }), row))).toHaveLength(5);
  expect(kept(run(xtc({ probability: 1, threshold: 0.9 }), row))).toHaveLength(5);
  const acted = Array.from({ length: 4000 }, (_, seed) => run(xtc({ probability: 0.3 }), row, [], { seed })).filter(
    ([first]) => first === -Infinity,
  );
  expect(acted.length / 4000).toBeCloseTo(0.3, 1.5);
});

test('DRY penalises by the length of the repeat, up to a breaker', async () => {
  const history = [1, 2, 3, 4, 0, 2, 3, 5, 0, 3, 6, 1, 2, 3];
  const zeros = Array(7).fill(0);
  expect(run(dry({ multiplier: 2, base: 3 }), zeros, history)).toEqual(closeTo([0, 0, 0, 0, -6, -2, 0]));
  expect(run(dry({ multiplier: 2, base: 3, breakers: [1, 5] }), zeros, history)).toEqual(
    closeTo([0, 0, 0, 0, -2, 0, 0]),
  );
  expect(run(dry({ multiplier: 2, lastN: 9 }), zeros, history)).toEqual(closeTo([0, 0, 0, 0, 0, -2, 0]));
  expect(run(dry({ multiplier: 2, base: 100 }), zeros, Array(500).fill(1)).every(Number.isFinite)).toBe(true);
  expect(sampler.dryBreakers(await scriptedBackend().load('any'))).toEqual([10, 34, 42, 58]);
});

test('Mirostat truncates at mu, and steers the surprise to its target', () => {
  const mirostat = createSampler({ mirostat: { tau: 1, eta: 0.5 }, seed: 1 });
  const row = Float32Array.from([0.6, 0.3, 0.1].map(Math.log));
  expect(mirostat.initialState).toBe(2);
  expect(mirostat.advance?.(2, 1, row)).toBeCloseTo(2 - 0.5 * (Math.log2(3) - 1), 5);
  expect(mirostat.advance?.(2, 2, row)).toBe(2);

  const zipf = Float32Array.from({ length: 2000 }, (_, rank) => -Math.log(rank + 1));
  const steered = createSampler({ mirostat: { tau: 4 }, seed: 1 });
  let [state, surprise] = [8, 0];
  for (const history: number[] = []; history.length < 2000;) {
    const token = steered.sample(zipf, history, { state });
    const logprobs = logProbabilities(zipf);
    const allowed = logprobs.filter((value, rank) => rank === 0 || -value / Math.LN2 <= state);
    surprise -=
      (logprobs[token] - Math.log(allowed.reduce((sum, value) => sum + Math.exp(value), 0))) / Math.LN2 / 2000;
    state = steered.advance?.(state, token, zipf, history) as number;
    history.push(token);
  }
  expect(surprise).toBeCloseTo(4, 1);
});

describe('a sampler', () => {
  const row = Float32Array.from({ length: 300 }, (_, token) => Math.round(4 * Math.sin(token * token)) / 2);
  const EVERY: SamplerOptions[] = [
    {},
    { temperature: 0 },
    { topK: 9, topP: 0.8, temperature: 0.5 },
    { topK: 70, typicalP: 0.7, minP: 0.1, xtc: { probability: 0.5, threshold: 0.01 } },
    { topP: 0.5 },
    { minP: 0.5 },
    { typicalP: 0.5 },
    { topNSigma: 1 },
    { mirostat: {} },
    { topK: 5, presencePenalty: 3 },
  ];

  test.each(EVERY)('with %j leaves its input alone, and refuses NaN and a masked row', async (options) => {
    const made = createSampler(options);
    const given = row.slice();
    const context = { state: made.initialState };
    made.sample(given, [1], context);
    expect(given).toEqual(row);
    for (const token of [0, 150, 299])
      await expectError(
        () => made.sample(row.with(token, NaN), [], context),
        'INVALID_LOGITS',
        `token ${token} is NaN`,
      );
    await expectError(() => made.sample(row.slice().fill(-Infinity), [], context), 'INVALID_LOGITS', 'Every logit');
  });

  test('says that the top k suffice only when they do, and then chooses the same from them', () => {
    const samplers = EVERY.map((options) => createSampler(options));
    expect(samplers.map(({ top }) => top?.k ?? 0)).toEqual([0, 1, 9, 70, 0, 0, 0, 0, 0, 0]);
    expect(sampler.composeSampler([topK(3), sampler.allowedTokens([1])]).top).toBeUndefined();
    for (const { top, sample } of samplers) {
      for (let seed = 0; top && seed < 200; seed++)
        expect(top.sample(reduce(row, { topK: top.k }).topK, [], { seed })).toBe(sample(row, [], { seed }));
    }
  });

  test('at temperature 0 is greedy after the penalties, with the lowest token on a tie', () => {
    const greedy = createSampler({ temperature: 0, presencePenalty: 1, xtc: { probability: 1 } });
    expect([[], [1]].map((history) => greedy.sample(Float32Array.of(0, 2, 2), history))).toEqual([1, 2]);
  });

  test("runs a user's processors wherever they are put", () => {
    const seen: number[][] = [];
    const spy: Processor = (logits) => void seen.push([...logits]);
    sampler.composeSampler([spy, sampler.temperature(0.5), topK(2), spy]).sample(Float32Array.of(1, 2, 3), []);
    expect(seen).toEqual([
      [1, 2, 3],
      [-Infinity, 4, 6],
    ]);
  });

  test.each<[object, RegExp]>([
    [{ temperature: -1 }, /temperature.* 0 or more.* -1/],
    [{ topP: 1.5 }, /topP.* from 0 to 1.* 1\.5/],
    [{ topK: 2.5 }, /topK.* integer.* 2\.5/],
    [{ minP: '0.1' }, /minP.* '0\.1'/],
    [{ repeatPenalty: 0 }, /repeatPenalty.* above 0/],
    [{ seed: -1 }, /seed.* -1/],
    [{ logitBias: { a: 1 } }, /logitBias/],
    [{ allowedTokens: [] }, /allowedTokens/],
    [{ xtc: { probability: NaN } }, /xtc\.probability.* NaN/],
    [{ top_k: 3 }, /no option top_k.*topK/],
  ])('refuses %j', (options, message) => expectError(() => createSampler(options), 'INVALID_ARGUMENT', message));

  test('refuses a token that the row does not have', async () => {
    for (const options of [{ logitBias: new Map([[300, 1]]) }, { allowedTokens: [300] }]) {
      await expectError(() => createSampler(options).sample(row, []), 'INVALID_TOKEN');
    }
  });
});
