// Plans made by hand, for the sizes and the values that no tiny model has.
import assert from 'node:assert/strict';
import { reduce, type Model } from '@tokenstep/core';
import { createModel } from '@tokenstep/core/authoring';
import { scriptedBackend } from '@tokenstep/core/testing';
import { vectorOf, type Operation, type WeightFormat, type WeightSource } from '@tokenstep/models';
import type { NativeDevice } from '@tokenstep/native';
import { FORMATS, randomMatrix } from '../../../../test/support/random-model';
import { seededRandom } from '../../../core/src/testing/random';
import { buildPlan } from '../../../models/src/plan/build-plan';
import { nativeEngine } from '../../../native/src/engine';

type Step = Operation<WeightSource>;

const TOKENS = 11;
const random = seededRandom(3);
const vector = (length: number, offset = -1) =>
  vectorOf(
    'vector',
    Array.from({ length }, () => random(2001) / 1000 + offset),
  );
const matrix = (rows: number, columns: number, format: WeightFormat = 'f32'): WeightSource => {
  return {
    name: 'matrix',
    path: '',
    offset: 0,
    format,
    rows,
    columns,
    contents: randomMatrix(format, rows * columns, rows),
  };
};
const given = (output: string, width: number): Step => ({
  op: 'embed',
  table: { ...vector(TOKENS * width), rows: TOKENS, columns: width },
  by: 'token',
  output,
});
const norm = (input: string, output: string, size: number): Step => {
  return { op: 'norm', kind: 'layer', input, output, weight: vector(size), bias: vector(size), epsilon: 1e-5 };
};
const head = (input: string, width: number, format?: WeightFormat): Step => {
  return { op: 'matmul', input, products: [{ weight: matrix(TOKENS + 8, width, format), output: 'logits' }] };
};
const experts = (count: number, over: 'chosen' | 'all', formats: WeightFormat[], width: number): Step[] => {
  const [gate, weight] = [matrix(37 * width, width, formats[0]), matrix(37 * width, width, formats[1])];
  const routed = { op: 'matmul', slabs: 37, choices: 'choices' } as const;
  return [
    given('x', width),
    given('scores', 37),
    { op: 'route', input: 'scores', count, over, choices: 'choices', output: 'shares' },
    { ...routed, input: 'x', products: [{ weight, gate, activation: 'silu', output: 'wide' }] },
    { ...routed, input: 'wide', products: [{ weight: matrix(37 * 19, width, formats[0]), output: 'each' }] },
    { op: 'mix', input: 'each', weights: 'shares', output: 'logits' },
  ];
};

const latent = { headSize: 576, scale: 0.1, cache: 'shared' };
const perExpert = () => ({ scales: vector(70), gateScales: vector(70), bias: vector(70 * 19) });

/** Each ends by writing `logits`. */
export const PLANS: Record<string, Step[]> = {
  'a norm too wide for shared memory': [given('x', 6400), norm('x', 'y', 6400), head('y', 6400, 'q4_k')],
  'float inputs too wide for shared memory': [given('x', 12_301), head('x', 12_301, 'f16')],
  'five products, one of which adds to the input of their norm': [
    given('x', 32),
    norm('x', 'y', 32),
    {
      op: 'matmul',
      input: 'y',
      products: ['a', 'b', 'c', 'd', 'x'].map((output) => ({
        weight: matrix(32, 32, 'q8_0'),
        output,
        add: output === 'x',
      })),
    },
    { op: 'concat', inputs: ['a', 'b', 'c', 'd', 'x', 'y'], output: 'logits' },
  ],
  'a fused norm whose result is read again': [
    given('x', 45),
    norm('x', 'y', 45),
    {
      op: 'matmul',
      input: 'y',
      products: [{ weight: matrix(130, 45), bias: vector(130), activation: 'relu', output: 'z' }],
    },
    { op: 'concat', inputs: ['y', 'z'], output: 'logits' },
  ],
  'experts of odd float sizes': experts(3, 'all', ['bf16', 'bf16'], 21),
  'experts whose gates have another format': experts(18, 'chosen', ['q5_1', 'iq4_nl'], 32),
  'a wide Hadamard block and a rotation': [
    given('x', 1024),
    { op: 'hadamard', input: 'x', output: 'x', size: 1024, signs: vector(1024), signed: 'before' },
    { op: 'rope', buffer: 'x', table: 0, headSize: 512, pairs: 'halves', scale: 1.25 },
    head('x', 1024, 'q8_0'),
  ],
  'a window that crosses spans': [
    given('query', 24),
    given('key', 8),
    { op: 'attention', query: 'query', key: 'key', value: 'key', output: 'y', headSize: 8, scale: 0.5, window: 37 },
    { op: 'attention', query: 'y', key: 'key', value: 'key', output: 'z', headSize: 8, scale: 3, window: 130 },
    head('z', 24),
  ],
  'a delta rule in odd sizes': [
    given('x', 2 * 2 * 21 + 4 * 35),
    given('gates', 4),
    { op: 'convolve', input: 'x', taps: vector(3 * 224), activation: 'silu', output: 'y' },
    {
      op: 'delta',
      input: 'y',
      alpha: 'gates',
      beta: 'gates',
      rate: vector(4, -2),
      bias: vector(4),
      keyHeads: 2,
      keySize: 21,
      sharing: 'tiled',
      epsilon: 1e-6,
      output: 'z',
    },
    head('z', 140),
  ],
  'sinks, narrower values and a cache that is only read': [
    given('query', 3 * 576),
    given('key', 576),
    given('value', 133),
    { op: 'attention', query: 'query', key: 'key', value: 'value', output: 'y', ...latent, sinks: vector(3, 1) },
    { op: 'rope', buffer: 'query', table: 0, headSize: 576, pairs: 'adjacent' },
    { op: 'attention', query: 'query', output: 'z', ...latent, window: 37 },
    { op: 'concat', inputs: ['y', 'z'], heads: 3, output: 'logits' },
  ],
  'groups of experts with scales and biases': [
    given('x', 32),
    given('scores', 70),
    {
      op: 'route',
      input: 'scores',
      count: 5,
      over: 'all',
      isLinear: true,
      bias: vector(70),
      groups: 35,
      chosenGroups: 3,
      choices: 'choices',
      output: 'shares',
    },
    {
      op: 'matmul',
      input: 'x',
      slabs: 70,
      choices: 'choices',
      products: [
        { weight: matrix(70 * 19, 32, 'q8_0'), gate: matrix(70 * 19, 32, 'q4_0'), ...perExpert(), output: 'each' },
        { weight: matrix(70 * 19, 32, 'q4_0'), gate: matrix(70 * 19, 32, 'q4_0'), ...perExpert(), output: 'other' },
      ],
    },
    { op: 'gate', input: 'each', gate: 'other', activation: 'quickGelu', limit: 0.1, output: 'each' },
    { op: 'mix', input: 'each', weights: 'shares', output: 'logits' },
  ],
  'a selective scan in odd sizes': [
    given('x', 4 * 35 + 2 * 2 * 21),
    given('step', 4),
    { op: 'convolve', input: 'x', taps: vector(2 * 224), bias: vector(224), output: 'y' },
    {
      op: 'mamba',
      input: 'y',
      step: 'step',
      rate: vector(4, -2),
      bias: vector(4),
      skip: vector(4),
      groups: 2,
      keySize: 21,
      output: 'z',
    },
    { op: 'narrow', input: 'z', first: 3, count: 9, headSize: 35, output: 'logits' },
    { op: 'scale', input: 'logits', weight: vector(40), period: 50, cap: 2, output: 'logits' },
  ],
  // With so few tokens, many blocks have the same key, and without a rotation they tie.
  ...Object.fromEntries(
    [
      { blockSize: 1, count: 150, table: 1 },
      { blockSize: 3, count: 7, table: 0, scale: 1.25 },
    ].map((rule): [string, Step[]] => [
      `an indexer that chooses ${rule.count} blocks of ${rule.blockSize}`,
      [
        given('indexQuery', 3 * 21),
        given('indexKey', 21),
        {
          op: 'indexer',
          query: 'indexQuery',
          key: 'indexKey',
          weight: vector(21),
          epsilon: 0,
          ...rule,
          output: 'blocks',
        },
        given('query', 6 * 13),
        given('key', 2 * 13),
        given('value', 2 * 9),
        { op: 'rope', buffer: 'key', table: 0, headSize: 13, pairs: 'halves' },
        {
          op: 'attention',
          query: 'query',
          key: 'key',
          value: 'value',
          blocks: 'blocks',
          output: 'y',
          headSize: 13,
          scale: 1,
        },
        { op: 'concat', inputs: ['y', 'blocks'], output: 'logits' },
      ],
    ]),
  ),
  'a summary with a trigger, and a convolution with gaps': [
    given('x', 150),
    { op: 'phrase', tokens: [4], output: 'trigger' },
    {
      op: 'summary',
      input: 'x',
      trigger: 'trigger',
      period: 7,
      decay: 1,
      updateScale: 0.5,
      threshold: 0.2,
      sharpness: 8,
      output: 'y',
    },
    { op: 'convolve', input: 'y', taps: vector(3 * 150), dilation: 8, output: 'z' },
    { op: 'mix', input: 'z', segments: 3, output: 'logits' },
  ],
  'a Hebbian rule of two pieces': [
    given('key', 2 * 262),
    given('value', 7),
    { op: 'hebbian', key: 'key', value: 'value', decay: vectorOf('decay', [1, 0.7]), output: 'y' },
    { op: 'delay', input: 'y', output: 'z' },
    head('z', 14),
  ],
};

/** Ten pieces, of which the last is short, with a gate and an addition; then experts; then every format. */
export const EVERY_MATMUL: Step[] = [
  given('long', 2336),
  given('gated', 40),
  {
    op: 'matmul',
    input: 'long',
    products: [
      {
        weight: matrix(40, 2336, 'q8_0'),
        gate: matrix(40, 2336, 'q8_0'),
        activation: 'silu',
        output: 'gated',
        add: true,
      },
    ],
  },
  given('x', 512),
  given('scores', 3),
  { op: 'route', input: 'scores', count: 2, over: 'all', choices: 'choices', output: 'shares' },
  {
    op: 'matmul',
    slabs: 3,
    choices: 'choices',
    input: 'x',
    products: [{ weight: matrix(3 * 19, 512, 'q4_k'), output: 'routed' }],
  },
  given('short', 256),
  ...FORMATS.map((format): Step => ({
    op: 'matmul',
    input: 'short',
    products: [{ weight: matrix(9, 256, format), output: format }],
  })),
  ...['routed', ...FORMATS].map((input, index): Step => ({
    op: 'concat',
    inputs: [index > 0 ? `all ${index - 1}` : 'gated', input],
    output: `all ${index}`,
  })),
  { op: 'concat', inputs: [`all ${FORMATS.length}`, 'shares'], output: 'logits' },
];

/** One of each thing that a load times. */
export const TUNABLE: Step[] = [
  given('x', 32),
  {
    op: 'matmul',
    input: 'x',
    products: ['query', 'key', 'value'].map((output) => ({ weight: matrix(8, 32, 'q4_0'), output })),
  },
  { op: 'attention', query: 'query', key: 'key', value: 'value', output: 'y', headSize: 8, scale: 0.3, window: 150 },
  given('scores', 3),
  { op: 'route', input: 'scores', count: 2, over: 'all', choices: 'choices', output: 'shares' },
  {
    op: 'matmul',
    slabs: 3,
    choices: 'choices',
    input: 'y',
    products: [{ weight: matrix(3 * 11, 8), output: 'logits' }],
  },
];

export async function loadPlan(device: NativeDevice, operations: Step[], vocabSize = TOKENS): Promise<Model> {
  const plan = buildPlan({ operations, ropeTables: [[1, 0.3, 0.001], []] });
  const program = await device.compile(plan);
  for (const index of plan.weights.keys()) await program.loadWeight(index);
  const { info, tokenizer } = await scriptedBackend().load('any');
  return createModel(nativeEngine(program, plan), { ...info, vocabSize }, tokenizer);
}

/** Rows of logits with ties, both zeros, infinities and NaN, against core's definition of their reductions. */
export async function assertScans(device: NativeDevice) {
  const width = 8300;
  const draws = [() => random(9999) / 500 - 10, () => random(3), () => [0, -0, -Infinity, -1][random(4)]];
  const rows = [...draws, ...draws].map((draw) => Float32Array.from({ length: width }, draw));
  rows[3][0] = rows[3][700] = NaN;
  rows[4][width - 1] = Infinity;
  rows[5].fill(-Infinity);
  const table = {
    ...vectorOf(
      'rows',
      rows.flatMap((row) => [...row]),
    ),
    rows: rows.length,
    columns: width,
  };
  await using model = await loadPlan(device, [{ op: 'embed', table, by: 'token', output: 'logits' }], width);
  // Steps of one batch that want different things.
  const requests = [{}, { topK: 40, entropy: true, logSumExp: true }, { topK: 300 }];
  const check = async (options: (typeof requests)[number]) => {
    using sequence = model.createSequence();
    await sequence.step([...rows.keys()], { logits: 'none', reductions: { ...options, rows: 'all' } });
    rows.forEach((row, index) => assert.deepEqual(sequence.reductions(index), reduce(row, options)));
  };
  await Promise.all([...requests.map(check), model.createSequence().step([0])]);
}
