// Hand-made plans, straight into the addon.
import { supportedIsas, type Isa } from '@tokenstep/backend-cpu';
import { scanRow } from '@tokenstep/core/authoring';
import { checkPlan, type Operation, type PlanDraft, type Weight, type WeightFormat } from '@tokenstep/models';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FORMATS, randomMatrix } from '../../../test/support/random-model';
import { scratchFile } from '../../../test/support/scratch';
import { readFixture } from '../../../test/support/sources';

import type { NativeChunk } from '../../native/src/addon';
import { nativeEngine } from '../../native/src/engine';
import { loadAddon } from '../src/addon';

const matrix = (bytes: Uint8Array, format: WeightFormat, rows: number, columns: number): Weight => {
  return { name: 'w', path: scratchFile('w', bytes), offset: 0, kind: 'matrix', format, rows, columns };
};
const floats = (values: Float32Array, rows: number) =>
  matrix(new Uint8Array(values.buffer), 'f32', rows, values.length / rows);
const embed = (table: number, output: string): Operation => ({ op: 'embed', table, by: 'token', output });
const product = (weight: number): Operation => ({ op: 'matmul', input: 'x', products: [{ weight, output: 'out' }] });
const makePlan = (weights: Weight[], ...operations: Operation[]): PlanDraft => {
  return { weights, ropeTables: [], entries: { main: { operations, output: 'out' } } };
};

async function compile(draft: PlanDraft, isa: Isa = 'scalar') {
  const plan = checkPlan(draft);
  const program = await loadAddon().createDevice(supportedIsas().indexOf(isa), 2).compile(plan);
  onTestFinished(() => program.dispose());
  for (const index of plan.weights.keys()) await program.loadWeight(index);
  return program;
}

/** The output for each row of the plan's first table. */
async function evaluate(plan: PlanDraft, isa: Isa, scan?: { topK: number; sums: boolean }) {
  const engine = nativeEngine(await compile(plan, isa), checkPlan(plan));
  const tokens = Array.from({ length: plan.weights[0].rows }, (_, token) => token);
  const [results] = await engine.run([
    { entry: 'main', tokens, position: 0, pages: [], windows: [], outputs: tokens.map(() => ({ logits: true, scan })) },
  ]);
  return results.map((result) => ({ ...result, logits: result.logits as Float32Array }));
}

const lookUp = (table: Weight, isa: Isa, scan?: { topK: number; sums: boolean }) =>
  evaluate(makePlan([table], embed(0, 'out')), isa, scan);

test.each(FORMATS.filter((format) => format !== 'f32'))('%s decodes as its reference does', async (format) => {
  const { bytes, values } = readFixture('weight-formats.json')[format];
  const [{ logits }] = await lookUp(matrix(Buffer.from(bytes, 'base64'), format, 1, 256), 'scalar');
  expect(Buffer.from(logits.buffer).toString('base64')).toBe(values);
});

describe.each(supportedIsas())('on %s', (isa) => {
  test.each(FORMATS)('a product in %s is the scalar one, and the float64 one within rounding', async (format) => {
    const [rows, outputs, columns] = [7, 21, 512];
    // Row 0 is the worst case for 16-bit sums. Each block has a 127, so its activations are quantised without loss.
    const inputs = Float32Array.from({ length: rows * columns }, (_, i) =>
      i < columns || i % 32 === 5 ? 127 : ((i * i) % 255) - 127,
    );
    const bytes = randomMatrix(format, outputs * columns, 1);
    // The first outputs have the lowest or the highest code throughout, in one format or another.
    Buffer.concat([0, 0x77, 0x80, 0xff].map((fill) => randomMatrix(format, columns, 2, fill))).copy(bytes);
    const weight = matrix(bytes, format, outputs, columns);

    const decoded = await lookUp(weight, isa);
    const plan = makePlan([floats(inputs, rows), weight], embed(0, 'x'), product(1));
    const results = await evaluate(plan, isa);
    expect(results).toEqual(await evaluate(plan, 'scalar'));
    for (const [row, { logits }] of results.entries()) {
      for (const [output, actual] of logits.entries()) {
        const terms = [...decoded[output].logits].map((value, column) => value * inputs[row * columns + column]);
        const bound = 2e-6 * terms.reduce((sum, term) => sum + Math.abs(term), 0);
        expect(Math.abs(actual - terms.reduce((a, b) => a + b))).toBeLessThanOrEqual(bound);
      }
    }
  });

  test('a NaN activation reaches the output of a quantised product', async () => {
    const weights = [
      floats(new Float32Array(32).fill(NaN, 9, 10), 1),
      matrix(randomMatrix('q8_0', 32, 1), 'q8_0', 1, 32),
    ];
    const [{ logits }] = await evaluate(makePlan(weights, embed(0, 'x'), product(1)), isa);
    expect(logits[0]).toBeNaN();
  });

  test("scans equal core's, with ties, masks and NaN", async () => {
    const logit = fc.oneof(
      fc.float({ min: -120, max: 20, noNaN: true }),
      fc.integer({ min: -90, max: 9 }),
      fc.constant(-Infinity),
    );
    const row = fc.array(logit, { minLength: 20, maxLength: 900, size: 'max' });
    const property = fc.asyncProperty(
      row,
      fc.integer({ min: 1, max: 20 }),
      fc.nat(3000),
      async (values, topK, spoilt) => {
        const logits = Float32Array.from(values).fill(NaN, spoilt, spoilt + 2);
        const [{ scan }] = await lookUp(floats(logits, 1), isa, { topK, sums: true });
        expect(scan).toEqual(scanRow(logits, { topK, sums: true }));
      },
    );
    await fc.assert(property, { numRuns: 40 });
  });
});

describe('bad input is an error and never a crash', () => {
  const table = () => floats(new Float32Array(64), 2);

  test.each<[string, (weight: Weight) => unknown]>([
    ['an operation that is not there', (w) => makePlan([w], { ...embed(0, 'out'), op: 'sing' } as never)],
    ['a weight that is not there', (w) => makePlan([w], embed(1, 'out'))],
    ['an output that is never written', (w) => makePlan([w], embed(0, 'y'))],
    ['a buffer of two widths', (w) => makePlan([w], embed(0, 'x'), embed(0, 'out'), product(0))],
    ['a read before a write', (w) => makePlan([w], product(0))],
    ['an unknown format', (w) => makePlan([{ ...w, format: 'q9' as WeightFormat }], embed(0, 'out'))],
    ['part of a block', (w) => makePlan([{ ...w, format: 'q6_k' }], embed(0, 'out'))],
    ['a weight past the end of its file', (w) => makePlan([{ ...w, offset: 4 }], embed(0, 'out'))],
  ])('%s', async (_, make) => {
    await expect(compile(make(table()) as PlanDraft)).rejects.toMatchObject({
      code: expect.stringMatching(/INVALID|UNSUPPORTED/),
    });
  });

  const attend = (output: string): Operation => {
    return { op: 'attention', query: 'x', key: 'x', value: 'x', output, headSize: 1, scale: 1 };
  };
  const widened = (copies: number): Operation => ({ op: 'concat', inputs: Array(copies).fill('x'), output: 'wide' });

  test.each<[RegExp, (weight: Weight) => PlanDraft]>([
    [
      /Could not read w/,
      (w) => makePlan([w, { ...w, rows: 384, columns: 1 << 24, columnStride: 384 }], embed(0, 'out')),
    ],
    [/The buffers of a batch would take/, (w) => makePlan([w], embed(0, 'x'), widened(1 << 15), embed(0, 'out'))],
    [
      /A page of the cache would take/,
      (w) => {
        const wide = { ...attend('y'), query: 'wide', key: 'wide', value: 'wide' };
        const operations = [embed(0, 'x'), widened(1000), ...Array(9).fill(wide), embed(0, 'out')];
        return makePlan([w], ...operations);
      },
    ],
    [
      /A recurrent state would take/,
      (w) => {
        const square: Operation = { op: 'hebbian', key: 'wide', value: 'wide', decay: 1, output: 'y' };
        const decay: Weight = { ...w, kind: 'vector', rows: 1, columns: 1 };
        return makePlan([w, decay], embed(0, 'x'), widened(1000), square, embed(0, 'out'));
      },
    ],
    [
      /The weights would take/,
      () => makePlan(Array(300).fill(floats(new Float32Array(1 << 18), 1 << 13)), embed(0, 'out')),
    ],
    [
      /a cache that main does not fill/,
      (w) => {
        const plan = makePlan([w], embed(0, 'x'), attend('y'), embed(0, 'out'));
        return { ...plan, entries: { ...plan.entries, other: structuredClone(plan.entries.main) } };
      },
    ],
  ])('a plan is refused with %s', async (message, make) => {
    await expect(compile(make(table()))).rejects.toMatchObject({
      code: 'INVALID_MODEL',
      message: expect.stringMatching(message),
    });
  });

  test('a batch writes nothing twice, reads nothing that it writes or that is not there, and keeps its arrays', async () => {
    const program = await compile(makePlan([table()], embed(0, 'x'), attend('y'), embed(0, 'out')));
    const logits = new Float32Array(32);
    const inPages = (pages: number[], rest = {}) => [{ pages: Int32Array.from(pages), ...rest }];
    const first = { tokens: Int32Array.of(1), position: 0, pages: inPages([0]), outputs: [{ logits }] };
    const runBeside = async (edit: object) =>
      program.run({
        entry: 'main',
        chunks: [first, Object.setPrototypeOf(edit, { ...first, pages: inPages([1]), outputs: [] })],
      });
    await runBeside({});
    const detaching = {
      get position() {
        return (structuredClone(logits.buffer, { transfer: [logits.buffer] }), 0);
      },
    };
    for (const edit of [
      { pages: inPages([0]) },
      { position: 1, pages: inPages([1], { copyFrom: 0 }) },
      { position: 32, pages: inPages([0, 1]) },
      { position: 32, pages: inPages([7, 1]) },
      { position: 32, pages: inPages([1], { firstPage: 1 }) },
      { position: 1, pages: inPages([1], { copyFrom: 7 }) },
      { pages: [] },
      { outputs: [{ logits }] },
      detaching,
    ])
      await expect(runBeside(edit)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  });

  test.each([
    { tokens: Int32Array.of(2) },
    { tokens: [0] },
    { position: -1 },
    { position: 2 ** 31 },
    { outputs: [{}, {}] },
    { outputs: [{ logits: new Float32Array(31) }] },
    { outputs: [{ scan: { topK: 33 } }] },
    { snapshots: [{ buffer: 'out', after: 0, rows: 1 }] },
  ])('a chunk with %j', async (edit) => {
    const program = await compile(makePlan([table()], embed(0, 'out')));
    const chunk = { tokens: Int32Array.of(1), position: 0, outputs: [] };
    await expect(program.run({ entry: 'main', chunks: [chunk] })).resolves.toMatchObject({ scans: [] });
    expect(() => program.run({ entry: 'main', chunks: [{ ...chunk, ...edit } as NativeChunk] })).toThrow(
      /wrong type or out of range/,
    );
  });
});
