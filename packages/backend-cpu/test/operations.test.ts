// Each operation against its formula in float64, and then bit for bit however it is run.
import { supportedIsas, type Isa } from '@tokenstep/backend-cpu';
import type { Model } from '@tokenstep/core';
import { createModel } from '@tokenstep/core/authoring';
import { scriptedBackend } from '@tokenstep/core/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { seededRandom } from '../../core/src/testing/random';
import { buildPlan, type PlanOutline } from '../../models/src/plan/build-plan';
import type { Operation } from '../../models/src/plan/operations';
import type { Plan } from '../../models/src/plan/plan';
import { vectorOf, type WeightSource } from '../../models/src/plan/weights';
import { nativeEngine } from '../../native/src/engine';
import { loadAddon } from '../src/addon';

type Rows = number[][];
type Step = Operation<WeightSource>;

// Past a batch, and past two attention spans.
const ROWS = 270;
const random = seededRandom(7);
const range = (length: number) => Array.from({ length }, (_, index) => index);
/** Values that float16 holds exactly, as a cache stores them. */
const noise = (rows: number, columns: number): Rows =>
  range(rows).map(() => range(columns).map(() => (random(1025) - 512) / 256));
const matrix = (rows: Rows): WeightSource => ({
  ...vectorOf('matrix', rows.flat()),
  rows: rows.length,
  columns: rows[0].length,
});
const given = (buffers: Record<string, Rows>): Step[] =>
  Object.entries(buffers).map(([output, rows]) => ({ op: 'embed', table: matrix(rows), by: 'token', output }));
const copy: Step = { op: 'concat', inputs: ['y'], output: 'logits' };

const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
const dot = (a: number[], b: number[]) => sum(a.map((value, index) => value * b[index]));
const cut = <T>(list: T[], size: number) =>
  range(list.length / size).map((part) => list.slice(part * size, (part + 1) * size));
const sigmoid = (x: number) => 1 / (1 + Math.exp(-x));
const softmax = (scores: number[]) => scores.map((score) => Math.exp(score) / sum(scores.map(Math.exp)));
const mixed = (weights: number[], rows: Rows) =>
  rows[0].map((_, column) =>
    dot(
      weights,
      rows.map((row) => row[column]),
    ),
  );

async function compile(plan: Plan, isa: Isa = 'scalar', threads = 1) {
  const program = await loadAddon().createDevice(supportedIsas().indexOf(isa), threads).compile(plan);
  onTestFinished(() => program.dispose());
  for (const index of plan.weights.keys()) await program.loadWeight(index);
  return program;
}

/** A model whose token `t` brings row `t` of each given buffer. */
async function load(outline: PlanOutline, isa?: Isa, threads?: number, quantize?: 'q8_0'): Promise<Model> {
  const plan = buildPlan(outline, { quantize });
  const { info, tokenizer } = await scriptedBackend().load('any');
  const engine = nativeEngine(await compile(plan, isa, threads), plan);
  return createModel(engine, { ...info, vocabSize: ROWS }, tokenizer);
}

/** Steps of every kind: long and short, partly committed, with few outputs, and beside another sequence. */
async function inPieces(model: Model): Promise<Map<number, string>> {
  const found = new Map<number, string>();
  const [sequence, other] = [model.createSequence({ sharePrefix: false }), model.createSequence()];
  for (let turn = 0; sequence.tokens.length < ROWS; turn++) {
    const start = sequence.tokens.length;
    const tokens = range(ROWS).slice(start, start + [1, 5, 16, 1, 37, 2][turn % 6]);
    const wrong = range([0, 3, 0, 15, 2][turn % 5]);
    const logits = wrong.length > 0 ? 'all' : 'last';
    await Promise.all([other.step([9, 3, 1]), sequence.step([...tokens, ...wrong], { logits })]);
    for (const row of logits === 'all' ? tokens.keys() : [tokens.length - 1])
      found.set(start + row, bitsOf(sequence.logits(row)));
    sequence.commit(tokens.length);
    other.commit(2);
  }
  return found;
}

/** The operations end by writing `y`. */
async function expectRows(
  operations: Step[],
  expected: Rows,
  { ropeTables = [] as Rows, quantize = undefined as 'q8_0' | undefined } = {},
) {
  const outline = { operations: [...operations, copy], ropeTables };
  const rows = await allLogits(await load(outline, 'scalar', 1, quantize), range(ROWS));
  expect(rows[0].length).toBe(expected[0].length);
  const largest = (values: number[]) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const error = largest(expected.flatMap((row, at) => row.map((value, column) => value - rows[at][column])));
  expect(error / largest(expected.flat())).toBeLessThan(quantize ? 0.02 : 1e-5);
  for (const [index, isa] of supportedIsas().entries()) {
    const found = await inPieces(await load(outline, isa, 2 + index, quantize));
    expect([...found.values()], isa).toEqual([...found.keys()].map((row) => bitsOf(rows[row])));
  }
}

test('a scaled embedding, normalised by heads without a weight, and added', async () => {
  const [x, y] = [noise(ROWS, 42), noise(ROWS, 42)];
  const normed = (head: number[]) => {
    const centred = head.map((value) => 3 * (value - sum(head) / 21));
    return centred.map((value) => value / Math.sqrt(dot(centred, centred) / 21 + 0.5));
  };
  await expectRows(
    [
      ...given({ y }),
      { op: 'embed', table: matrix(x), by: 'token', output: 'x', scale: 3 },
      { op: 'norm', kind: 'layer', input: 'x', output: 'y', size: 21, epsilon: 0.5, add: true },
    ],
    x.map((row, at) =>
      cut(row, 21)
        .flatMap(normed)
        .map((value, column) => value + y[at][column]),
    ),
  );
});

test.each([
  ['sigmoid', 19, sigmoid],
  ['relu', 19, (x: number) => Math.max(0, x)],
  ['silu', 1, (x: number) => x * sigmoid(x)],
  [undefined, 19, (x: number) => x],
] as const)('a gate with %s, %i wide', async (activation, width, formula) => {
  const [y, gate] = [noise(ROWS, 19), noise(ROWS, width)];
  await expectRows(
    [...given({ y, gate }), { op: 'gate', input: 'y', gate: 'gate', activation, output: 'y', add: width === 1 }],
    y.map((row, at) => row.map((value, column) => value * (formula(gate[at][column % width]) + Number(width === 1)))),
  );
});

test.each([
  ['before', 64],
  ['after', 4],
] as const)('a Hadamard transform signed %s, of two buffers end to end, in blocks of %i', async (signed, size) => {
  const [a, b, signs] = [noise(ROWS, 100), noise(ROWS, 28), range(128).map(() => 2 * random(2) - 1)];
  const parity = (bits: number): number => (bits === 0 ? 1 : -parity(bits & (bits - 1)));
  const h = range(size).map((row) => range(size).map((column) => parity(row & column) / Math.sqrt(size)));
  const sign = (row: number[], when: string) =>
    row.map((value, column) => (when === signed ? value * signs[column] : value));
  const transform = (row: number[]) =>
    sign(
      cut(sign(row, 'before'), size).flatMap((block) => mixed(block, h)),
      'after',
    );
  await expectRows(
    [
      ...given({ a, b }),
      { op: 'concat', inputs: ['a', 'b'], output: 'y' },
      { op: 'hadamard', input: 'y', output: 'y', size, signs: vectorOf('signs', signs), signed },
    ],
    a.map((row, at) => transform([...row, ...b[at]])),
  );
});

test('a scaled rotation of part of a wide head', async () => {
  const [y, table] = [noise(ROWS, 600), [0.75, 0.001, 0].map(Math.fround)];
  const rotate = (row: number[], at: number) =>
    row.map((value, column) => {
      if (column >= 6) return value;
      const angle = at * table[column % 3];
      return 1.5 * (value * Math.cos(angle) + (column < 3 ? -row[column + 3] : row[column - 3]) * Math.sin(angle));
    });
  const rope: Step = { op: 'rope', buffer: 'y', table: 0, headSize: 600, pairs: 'halves', scale: 1.5 };
  await expectRows([...given({ y }), rope], y.map(rotate), { ropeTables: [table] });
});

test('without attention, a rotation is accurate far beyond position 2^24, and needs no pages', async () => {
  const rope: Step = { op: 'rope', buffer: 'y', table: 0, headSize: 2, pairs: 'adjacent' };
  const plan = buildPlan(
    { operations: [...given({ y: [[1, 0]] }), rope, copy], ropeTables: [[Math.fround(0.7)]] },
    undefined,
  );
  const [logits, position] = [new Float32Array(2), 2 ** 30 + 1];
  const chunk = { tokens: Int32Array.of(0), position, outputs: [{ logits }] };
  await (await compile(plan)).run({ entry: 'main', chunks: [chunk] });
  expect(logits[0]).toBeCloseTo(Math.cos(position * Math.fround(0.7)), 6);
  expect(logits[1]).toBeCloseTo(Math.sin(position * Math.fround(0.7)), 6);
});

test.each([1, 3, 50, 131])('attention with a window of %i', async (window) => {
  const [query, key, value] = [noise(ROWS, 20), noise(ROWS, 10), noise(ROWS, 10)];
  const attend = (head: number[], at: number) => {
    const inSight = (rows: Rows) => rows.slice(Math.max(0, at + 1 - window), at + 1);
    return mixed(softmax(inSight(key).map((row) => 0.3 * dot(head, row))), inSight(value));
  };
  await expectRows(
    [
      ...given({ query, key, value }),
      { op: 'attention', query: 'query', key: 'key', value: 'value', output: 'y', headSize: 10, scale: 0.3, window },
    ],
    query.map((row, at) => cut(row, 10).flatMap((head) => attend(head, at))),
  );
});

test.each([
  ['chosen', 21, undefined],
  ['all', 64, 'q8_0'],
] as const)('experts weighed over %s, %i wide, in %s', async (over, inner, quantize) => {
  const [experts, width, count] = [19, 32, 3];
  const [x, y] = [noise(ROWS, width), noise(ROWS, width)];
  // Ties are common, and one expert is chosen by more rows than a tile holds.
  const scores = range(ROWS).map(() => range(experts).map((expert) => random(4) + 2 * Number(expert === 5)));
  const [gate, up, down] = [
    noise(experts * inner, width),
    noise(experts * inner, width),
    noise(experts * width, inner),
  ];
  const expected = x.map((row, at) => {
    const chosen = range(experts)
      .sort((a, b) => scores[at][b] - scores[at][a])
      .slice(0, count);
    const weights =
      over === 'all' ? chosen.map((e) => softmax(scores[at])[e]) : softmax(chosen.map((e) => scores[at][e]));
    const outputs = chosen.map((e) => {
      const expanded = range(inner).map(
        (i) => Math.max(0, dot(gate[e * inner + i], row)) * dot(up[e * inner + i], row),
      );
      return range(width).map((i) => dot(down[e * width + i], expanded));
    });
    return mixed([1, ...weights], [y[at], ...outputs]);
  });
  const routed = { op: 'matmul', slabs: experts, choices: 'choices' } as const;
  const operations: Step[] = [
    ...given({ x, y, scores }),
    { op: 'route', input: 'scores', count, over, choices: 'choices', output: 'weights' },
    {
      ...routed,
      input: 'x',
      products: [{ weight: matrix(up), gate: matrix(gate), activation: 'relu', output: 'inner' }],
    },
    { ...routed, input: 'inner', products: [{ weight: matrix(down), output: 'outputs' }] },
    { op: 'mix', input: 'outputs', weights: 'weights', output: 'y', add: true },
  ];
  await expectRows(operations, expected, { quantize });
});

test('a slab for each head, gathered from parts that are stored by columns', async () => {
  const [x, heads] = [noise(ROWS, 3 * 7), range(3).map(() => noise(7, 18))];
  const stored = vectorOf('stored', heads.toReversed().flat(2));
  const parts = [2, 1, 0].map((place) => ({ path: '', offset: place * 7 * 18 * 4 }));
  const weight = { ...stored, rows: 3 * 18, columns: 7, columnStride: 18, parts };
  await expectRows(
    [...given({ x }), { op: 'matmul', input: 'x', slabs: 3, products: [{ weight, output: 'y' }] }],
    x.map((row) => cut(row, 7).flatMap((segment, head) => mixed(segment, heads[head]))),
  );
});

test('a norm whose weight is gathered, and has one added', async () => {
  const [y, [stored]] = [noise(ROWS, 6), noise(1, 6)];
  const parts = [16, 0, 8].map((offset) => ({ path: '', offset }));
  const weight: WeightSource = { ...vectorOf('gain', stored), parts, transform: 'plusOne' };
  await expectRows(
    [...given({ y }), { op: 'norm', kind: 'rms', input: 'y', output: 'y', weight, epsilon: 0 }],
    y.map((row) => row.map((value, i) => (value * (1 + stored[(i + 4) % 6])) / Math.sqrt(dot(row, row) / 6))),
  );
});

test.each([1, 4])('a delay, and then a convolution with %i taps', async (count) => {
  const [x, taps] = [noise(ROWS, 530), noise(530, count)];
  const convolved = (at: number, channel: number) =>
    dot(
      taps[channel],
      range(count).map((tap) => x[at - count + tap]?.[channel] ?? 0),
    );
  await expectRows(
    [
      ...given({ x }),
      { op: 'delay', input: 'x', output: 'late' },
      { op: 'convolve', input: 'late', taps: matrix(taps), activation: 'sigmoid', output: 'y' },
    ],
    x.map((row, at) => row.map((_, channel) => sigmoid(convolved(at, channel)))),
  );
});

test.each([
  ['grouped', 83],
  ['tiled', 8],
] as const)('the delta rule with %s heads of %i values', async (sharing, valueSize) => {
  const [keyHeads, heads, keySize] = [2, 6, 20];
  const [x, beta, [logRate, bias]] = [
    noise(ROWS, 4 * keySize + heads * valueSize),
    noise(ROWS, heads),
    noise(2, heads),
  ];
  const alpha = noise(ROWS, heads).map((row) => row.map((value) => 6 * value - 6));
  const unit = (head: number[]) => head.map((value) => value / Math.sqrt(dot(head, head) + 0.01));
  const states = range(heads).map(() => range(keySize).map(() => range(valueSize).map(() => 0)));
  const expected = x.map((row, at) =>
    cut(row.slice(4 * keySize), valueSize).flatMap((value, head) => {
      const keyHead = sharing === 'tiled' ? head % keyHeads : Math.floor(head / 3);
      const [q, k] = [keyHead, keyHeads + keyHead].map((place) =>
        unit(row.slice(place * keySize, (place + 1) * keySize)),
      );
      const decay = Math.exp(-Math.exp(logRate[head]) * Math.log1p(Math.exp(alpha[at][head] + bias[head])));
      const change = mixed(k, states[head]).map(
        (recalled, j) => sigmoid(beta[at][head]) * (value[j] - decay * recalled),
      );
      states[head] = states[head].map((line, i) => line.map((element, j) => decay * element + k[i] * change[j]));
      return mixed(q, states[head]).map((output) => output / Math.sqrt(keySize));
    }),
  );
  const vectors = {
    rate: { ...vectorOf('rate', logRate), transform: 'minusExp' as const },
    bias: vectorOf('bias', bias),
  };
  const buffers = { input: 'x', alpha: 'alpha', beta: 'beta', output: 'y' };
  await expectRows(
    [...given({ x, alpha, beta }), { op: 'delta', ...buffers, ...vectors, keyHeads, keySize, sharing, epsilon: 0.01 }],
    expected,
  );
});

test('the Hebbian rule, with keys longer than a piece', async () => {
  const [key, value, decay] = [noise(ROWS, 2 * 260), noise(ROWS, 37), [1, 0.75]];
  const expected = key.map((row, at) =>
    cut(row, 260).flatMap((query, head) => {
      const score = (before: number) => dot(query, key[before].slice(260 * head)) * decay[head] ** (at - before);
      return mixed([...range(at).map(score), 0], value);
    }),
  );
  const rule: Step = { op: 'hebbian', key: 'key', value: 'value', decay: vectorOf('decay', decay), output: 'y' };
  await expectRows([...given({ key, value }), rule], expected);
});

describe('bad input is an error and never a crash', () => {
  const inputs = given({ x: noise(2, 4), two: noise(2, 2) });
  const route: Step = { op: 'route', input: 'x', count: 2, over: 'all', choices: 'choices', output: 'weights' };
  const routed = (slabs: number): Step => {
    return {
      op: 'matmul',
      input: 'x',
      slabs,
      choices: 'choices',
      products: [{ weight: matrix(noise(8, 4)), output: 'y' }],
    };
  };
  const delay: Step = { op: 'delay', input: 'x', output: 'y' };
  const ones = (length: number) => vectorOf('ones', range(length).fill(1));
  const planOf = (...steps: Step[]) => buildPlan({ operations: [...inputs, ...steps, copy] });

  test.each<[string, Step[]]>([
    ['not a route', [route, routed(2)]],
    ['not a route', [route, { op: 'gate', input: 'choices', gate: 'two', output: 'choices' }, routed(4)]],
    ['more experts than there are', [{ ...route, count: 5, output: 'y' }]],
    ['gate of another width', [{ op: 'gate', input: 'x', gate: 'two', output: 'y' }]],
    ['power of two', [{ op: 'hadamard', input: 'x', output: 'y', size: 8, signs: ones(4), signed: 'after' }]],
    ['1 to 8 taps', [{ op: 'convolve', input: 'x', taps: ones(36), output: 'y' }]],
    ['writes over its input', [delay, { op: 'convolve', input: 'y', taps: ones(8), output: 'y' }]],
    ['not whole heads', [{ op: 'hebbian', key: 'x', value: 'two', decay: ones(3), output: 'y' }]],
    ['the one delay of main', [delay, delay]],
    [
      'equal parts',
      [{ op: 'norm', kind: 'rms', input: 'x', output: 'y', weight: { ...ones(4), parts: [] }, epsilon: 0 }],
    ],
  ])('a plan: %s', async (cause, steps) => {
    await expect(async () => compile(planOf(...steps))).rejects.toThrow(cause);
  });

  test.each([undefined, { from: 5 }, { from: 1 }, { replay: 17 }, { from: undefined }, { to: -1 }])(
    'a chunk whose state has %j',
    async (edit) => {
      const program = await compile(planOf(delay));
      const run = async (state?: object) =>
        program.run({
          entry: 'main',
          chunks: [{ tokens: Int32Array.of(1), position: 0, outputs: [], state: state as never }],
        });
      const state = { from: 0, replay: 1, to: 1, journal: true };
      await run({ replay: 0, to: 0, journal: true });
      await expect(run(edit && { ...state, ...edit })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
      await run(state);
    },
  );

  test('scores that are NaN choose experts that exist, and reach the output', async () => {
    const operations: Step[] = [
      ...given({ x: [[0, 1, NaN, 3]] }),
      route,
      { op: 'concat', inputs: ['choices', 'weights'], output: 'logits' },
    ];
    expect([...(await allLogits(await load({ operations }), [0]))[0]]).toEqual([2, 3, NaN, NaN]);
  });
});
