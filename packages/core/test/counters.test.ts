import { cpu } from '@tokenstep/backend-cpu';
import type { BatchReport, SchedulerOptions } from '@tokenstep/core';
import { createModel, type Chunk, type Engine } from '@tokenstep/core/authoring';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { fixture } from '../../../test/support/sources';
import { scriptedEngine } from '../src/testing/scripted-engine';

const range = (length: number, first = 0) => Array.from({ length }, (_, index) => first + index);
const NEVER = { count: 0, totalMs: 0, worstMs: 0 };
const NOTHING = {
  steps: 0,
  failedSteps: 0,
  rows: 0,
  batchSizes: [],
  wait: NEVER,
  hold: NEVER,
  chunkFlushes: { ...NEVER, tokens: 0 },
  hostSyncs: 0,
  toDevice: { bytes: 0, ms: 0 },
  fromDevice: { bytes: 0, ms: 0 },
  pages: 0,
  weightReads: { hits: 0, misses: 0, bytes: 0, waitMs: 0 },
  prefixHits: 0,
  prefixRows: 0,
  preemptions: 0,
  operations: [],
};
const BAD = 222;

/** A model on a clock that moves 1 ms for each row of a batch. A batch with the token BAD fails. */
async function timed(scheduler: SchedulerOptions = {}, options: ScriptedOptions = {}) {
  const time = { now: 0 };
  const onBatch = (batch: readonly Chunk[]) => {
    const tokens = batch.flatMap((chunk) => chunk.tokens);
    time.now += tokens.length;
    if (tokens.includes(BAD)) throw new Error('injected');
    return options.onBatch?.(batch);
  };
  const model = await scriptedBackend({ ...options, onBatch }).load('any', {
    scheduler: { ...scheduler, clock: () => time.now },
  });
  const reports: BatchReport[] = [];
  return { model, time, reports, listen: { onBatch: (report: BatchReport) => void reports.push(report) } };
}

test('steps, rows, batch sizes, waits and holds', async () => {
  const { model, time, reports, listen } = await timed({ batchRows: 32 });
  expect(model.counters()).toEqual(NOTHING);
  const steps = [
    model.createSequence({ priority: 1 }).step(range(40, 100)),
    model.createSequence().step(range(27), { ...listen, logits: 'all' }),
  ];
  time.now += 5;
  await Promise.all(steps);
  // The batches are 32 rows of the first; its 8 others and 8 of the second; and 19.
  expect(model.counters()).toEqual({
    ...NOTHING,
    steps: 2,
    rows: 67,
    batchSizes: [0, 0, 0, 0, 1, 2],
    wait: { count: 2, totalMs: 5 + 37, worstMs: 37 },
    hold: { count: 3, totalMs: 67, worstMs: 32 },
    pages: 10 + 7,
  });
  expect(reports).toEqual([
    { succeeded: true, position: 0, rows: 8, outputRows: 8, batchRows: 16, batchSteps: 2, waitMs: 37, holdMs: 16 },
    { succeeded: true, position: 8, rows: 19, outputRows: 19, batchRows: 19, batchSteps: 1, waitMs: 0, holdMs: 19 },
  ]);
});

test.each([
  [1, 0],
  [2, 1],
  [3, 2],
  [4, 2],
  [5, 3],
  [64, 6],
])('a batch of %i rows counts at %i', async (rows, place) => {
  const { model } = await timed();
  await model.createSequence().step(range(rows));
  expect(model.counters().batchSizes).toEqual([...Array(place).fill(0), 1]);
});

test('a failed batch is held and reported, and its rows count only when they succeed', async () => {
  const { model, reports, listen } = await timed();
  await Promise.all([
    expectError(model.createSequence().step([1, BAD]), 'BACKEND_FAILED'),
    model.createSequence().step(range(3), listen),
  ]);
  expect(model.counters()).toEqual({
    ...NOTHING,
    steps: 1,
    failedSteps: 1,
    rows: 3,
    batchSizes: [0, 1, 1, 1],
    wait: { count: 2, totalMs: 2, worstMs: 2 },
    hold: { count: 3, totalMs: 5 + 2 + 3, worstMs: 5 },
    pages: 1,
  });
  expect(reports).toEqual([
    { succeeded: false, position: 0, rows: 3, outputRows: 1, batchRows: 5, batchSteps: 2, waitMs: 0, holdMs: 5 },
    { succeeded: true, position: 0, rows: 3, outputRows: 1, batchRows: 3, batchSteps: 1, waitMs: 2, holdMs: 3 },
  ]);
});

test('an abort counts once the step is queued, and misuse never does', async () => {
  const { model, time } = await timed();
  const [controller, sequence] = [new AbortController(), model.createSequence()];
  const step = sequence.step([1], { signal: controller.signal });
  time.now += 4;
  controller.abort('enough');
  await expect(step).rejects.toBe('enough');
  await expect(sequence.step([1], { signal: controller.signal })).rejects.toBe('enough');
  await expectError(sequence.step([]), 'EMPTY_INPUT');
  expect(model.counters()).toEqual({ ...NOTHING, failedSteps: 1, wait: { count: 1, totalMs: 4, worstMs: 4 } });
});

test('a listener that throws harms no step, and sees counters that include its batch', async () => {
  const { model } = await timed();
  const seen: number[] = [];
  const onBatch = () => {
    seen.push(model.counters().rows);
    throw new Error('listener');
  };
  await Promise.all([model.createSequence().step(range(70), { onBatch }), model.createSequence().step([9])]);
  expect([seen, model.counters().steps]).toEqual([[65, 71], 2]);
});

test('a listener that rejects is ignored too', async () => {
  const { model } = await timed();
  // The test runner fails on a rejection that nothing handles.
  await model.createSequence().step([1], { onBatch: (() => Promise.reject(new Error('listener'))) as () => void });
  expect(model.counters().steps).toBe(1);
});

test('a greedy chunk is one step and one flush, of the tokens up to its stop', async () => {
  const { model, reports, listen } = await timed({}, { script: reply('abcd', '>') });
  const chosen = await model.createSequence().stepGreedy?.(62, 9, { ...listen, stopTokens: [99] });
  const once = { count: 1, totalMs: 1, worstMs: 1 };
  expect(chosen).toEqual([97, 98, 99]);
  expect(model.counters()).toMatchObject({
    steps: 1,
    rows: 3,
    batchSizes: [1],
    hold: once,
    chunkFlushes: { ...once, tokens: 3 },
  });
  expect(reports).toMatchObject([{ position: 0, rows: 3, outputRows: 3, batchRows: 1 }]);
});

test('prefix hits, and preemptions with the rows that they cost', async () => {
  const { model, reports, listen } = await timed({ cacheBytes: 4 * 16 });
  const [first, second] = [model.createSequence(), model.createSequence()];
  await first.step(range(9));
  await second.step(range(10));
  second.commit();
  expect(model.counters()).toMatchObject({ rows: 9 + 2, prefixHits: 1, prefixRows: 8, pages: 4, preemptions: 0 });
  using urgent = model.createSequence({ priority: 1 });
  await urgent.step(range(16, 100));
  urgent.rewind(0);
  await second.step([1], listen);
  expect(model.counters()).toMatchObject({ rows: 11 + 16 + 11, prefixHits: 1, prefixRows: 8, preemptions: 2 });
  expect(reports).toMatchObject([{ position: 0, rows: 11 }]);
});

test('a snapshot never changes, and a reset clears all but the pages', async () => {
  const { model } = await timed();
  await model.createSequence().step(range(5));
  const snapshot = model.counters();
  const copy = structuredClone(snapshot);
  await model.createSequence().step(range(5));
  model.resetCounters();
  expect([snapshot, model.counters()]).toEqual([copy, { ...NOTHING, pages: 3 }]);
  await model.dispose();
  expect(model.counters()).toEqual(NOTHING);
});

test("a device's work is summed", async () => {
  const inner = scriptedEngine({});
  const engine: Engine = {
    ...inner,
    run(batch, meter) {
      const operations = meter?.timesOperations
        ? ['main', 'mtp'].map((entry) => ({ entry, index: 0, name: 'x', ms: 7 }))
        : [];
      meter?.record({ hostSyncs: 1, toDevice: { bytes: 10, ms: 2 }, fromDevice: { bytes: 30, ms: 4 }, operations });
      return inner.run(batch);
    },
  };
  const { info, tokenizer } = await scriptedBackend().load('any');
  const model = createModel(engine, info, tokenizer);
  for (const enabled of [true, false, true]) {
    model.profileOperations(enabled);
    await model.createSequence().step([1]);
  }
  expect(model.counters()).toMatchObject({
    hostSyncs: 3,
    toDevice: { bytes: 30, ms: 6 },
    fromDevice: { bytes: 90, ms: 12 },
    operations: [
      { entry: 'main', ms: 14 },
      { entry: 'mtp', ms: 14 },
    ],
  });
  model.resetCounters();
  expect(model.counters()).toMatchObject({ hostSyncs: 0, toDevice: { bytes: 0, ms: 0 }, operations: [] });
});

test('the CPU backend times each operation when asked, with the same logits, and has no device', async () => {
  await using model = await cpu().load(fixture('tiny/qwen35'), { mtp: true });
  const [plain, profiled] = [model.createSequence(), model.createSequence()];
  await plain.step([1, 2, 3]);
  expect(model.counters().operations).toEqual([]);
  model.profileOperations(true);
  await profiled.step([1, 2, 3]);
  profiled.commit();
  await profiled.forkHead?.().step([4]);
  expect(profiled.logits()).toEqual(plain.logits());

  const { operations, ...counts } = model.counters();
  expect(counts).toMatchObject({
    steps: 3,
    rows: 7,
    hostSyncs: 0,
    toDevice: NOTHING.toDevice,
    fromDevice: NOTHING.fromDevice,
  });
  for (const entry of ['main', 'mtp']) {
    const times = operations.filter((operation) => operation.entry === entry);
    expect(times.map(({ index }) => index)).toEqual(range(times.length));
    expect(times.slice(-2).map(({ name }) => name)).toEqual(['matmul logits', 'reductions']);
  }
  const total = operations.reduce((sum, { ms }) => sum + ms, 0);
  // One clock runs inside the other's span, so this holds however slow the machine is.
  expect([total > 0, total < counts.hold.totalMs]).toEqual([true, true]);
});

test('a clock that is not a function is refused', () =>
  expectError(scriptedBackend().load('any', { scheduler: { clock: 0 as never } }), 'INVALID_ARGUMENT', 'clock'));
