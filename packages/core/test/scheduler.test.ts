import { generate, greedyToken, type Model, type SchedulerOptions, type Sequence } from '@tokenstep/core';
import type { Chunk } from '@tokenstep/core/authoring';
import { scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits } from '../../../test/support/logits';

const range = (length: number, first = 0) => Array.from({ length }, (_, index) => (first + index) % 200);

async function watched(options: ScriptedOptions = {}, scheduler?: SchedulerOptions) {
  const batches: (readonly Chunk[])[] = [];
  const onBatch = (batch: readonly Chunk[]) => (batches.push(batch), options.onBatch?.(batch));
  const model = await scriptedBackend({ ...options, onBatch }).load('any', {
    scheduler: { clock: () => 0, ...scheduler },
  });
  return { model, batches, rows: () => batches.map((batch) => batch.map((chunk) => chunk.tokens.length)) };
}

async function decode(model: Model, token: number, steps: number) {
  using sequence = model.createSequence();
  for (let step = 0; step < steps; step++) {
    await sequence.step([token]);
    sequence.commit();
    token = greedyToken(sequence.logits());
    await Promise.resolve();
  }
}

const fresh = async (tokens: number[]) => (await allLogits(await scriptedBackend().load('any'), tokens)).at(-1);

test('loops in lock step reach batches of their number', async () => {
  const { model, batches } = await watched();
  await Promise.all(range(8).map((token) => decode(model, token, 5)));
  expect(batches.map((batch) => batch.length)).toEqual([8, 8, 8, 8, 8]);
});

test("a long step is cut into chunks, and others' decode rows go first", async () => {
  const { model, rows } = await watched({ batchRows: 32 });
  await Promise.all([model.createSequence().step(range(90)), decode(model, 1, 3)]);
  // The decode is first timed alone, and the prompt's share then grows as far as the clock allows.
  expect(rows()).toEqual([[1], [1, 8], [1, 31], [32], [19]]);
});

test('a higher priority goes first', async () => {
  const { model, batches } = await watched({ batchRows: 32 });
  await Promise.all([0, 5, 2].map((priority) => model.createSequence({ priority }).step(range(32, priority))));
  expect(batches.map(([chunk]) => chunk.tokens[0])).toEqual([5, 2, 0]);
});

test('only the rows that were asked for have outputs', async () => {
  const { model, batches } = await watched({ batchRows: 32 });
  await model.createSequence().step(range(70));
  expect(batches.map(([chunk]) => chunk.outputs.length)).toEqual([0, 0, 1]);
});

test('pages follow the tokens in use, and are shared until written', async () => {
  const { model } = await watched({ pageTokens: 4 });
  const sequence = model.createSequence();
  await sequence.step(range(10));
  sequence.commit();
  const fork = sequence.fork();
  expect(model.cacheUsage()).toMatchObject({ pages: 3, bytes: 48 });
  await fork.step([1]);
  expect(model.cacheUsage().pages).toBe(4);
  fork.dispose();
  sequence.rewind(4);
  expect(model.cacheUsage().pages).toBe(1);
});

test('an abort takes effect after the chunk in flight', async () => {
  const controller = new AbortController();
  const { model, batches } = await watched({ batchRows: 32, onBatch: () => controller.abort('enough') });
  const sequence = model.createSequence();
  await expect(sequence.step(range(200), { signal: controller.signal })).rejects.toBe('enough');
  expect([batches.length, sequence.tokens, model.cacheUsage().pages]).toEqual([1, [], 0]);
});

test('a batch that fails is pinned on the step that caused it', async () => {
  const { model } = await watched({
    onBatch(batch) {
      if (batch.some(({ tokens }) => tokens.includes(222))) throw new Error('bad row');
    },
  });
  const [bad, good] = [model.createSequence(), model.createSequence()];
  await Promise.all([expectError(bad.step([1, 222]), 'BACKEND_FAILED', 'bad row'), good.step(range(9))]);
  expect(good.logits()).toEqual(await fresh(range(9)));
});

test('whichever batches fail, forks in mid-page and late commits still give the right logits', async () => {
  const property = fc.asyncProperty(
    fc.array(fc.boolean(), { maxLength: 12 }),
    fc.integer({ min: 1, max: 9 }),
    async (plan, kept) => {
      let failing: boolean[] = [];
      const onBatch = () => (failing.shift() ? Promise.reject(new Error('injected')) : undefined);
      const { model } = await watched({ batchRows: 8, onBatch });
      const parent = model.createSequence();
      await parent.step(range(10));
      parent.commit(kept);
      const sequences = [parent, parent.fork(), parent.fork()];
      failing = [...plan];
      const outcomes = await Promise.allSettled(
        sequences.map((sequence, index) => sequence.step(range(6, 50 * index + 20))),
      );
      failing = [];
      for (const [index, sequence] of sequences.entries()) {
        sequence.commit();
        const before = index === 0 ? range(10) : range(kept);
        const tokens = outcomes[index].status === 'rejected' ? before : [...range(kept), ...range(6, 50 * index + 20)];
        await sequence.step([7]);
        expect(sequence.logits()).toEqual(await fresh([...tokens, 7]));
        sequence.dispose();
      }
      expect(model.cacheUsage().pages).toBe(0);
    },
  );
  await fc.assert(property);
});

test('a fork that is made while a page is being copied does not depend on that copy', async () => {
  let late: Sequence | undefined;
  const { model } = await watched({
    onBatch([{ tokens }]) {
      if (tokens[0] !== 222) return;
      late = sequence.fork();
      throw new Error('injected');
    },
  });
  const sequence = model.createSequence();
  await sequence.step(range(6));
  sequence.commit();
  sequence.fork();
  await expectError(sequence.step([222]), 'BACKEND_FAILED');
  await late?.step([7]);
  expect(late?.logits()).toEqual(await fresh([...range(6), 7]));
});

test('a sequence that is disposed in mid-batch frees its pages afterwards', async () => {
  const { model } = await watched({ onBatch: () => sequence.dispose() });
  const sequence = model.createSequence();
  await expectError(sequence.step(range(9)), 'DISPOSED');
  expect(model.cacheUsage().pages).toBe(0);
});

test('a prefill is not starved by decodes that fill every batch, nor by a higher priority', async () => {
  const { model, batches } = await watched({}, { batchRows: 4 });
  let doneAt = 0;
  const prefill = model
    .createSequence({ priority: -1 })
    .step(range(20, 100))
    .then(() => (doneAt = batches.length));
  await Promise.all([prefill, ...range(4).map((token) => decode(model, token, 200))]);
  expect(doneAt).toBeLessThan(60);
});

test('a full queue refuses only a new sequence, and a cancelled step gives its place up', async () => {
  const { model } = await watched({}, { maxQueue: 2 });
  const admitted = model.createSequence();
  await admitted.step([1]);
  admitted.commit();
  const controller = new AbortController();
  const queued = [
    model.createSequence().step([1]),
    model
      .createSequence()
      .step([1], { signal: controller.signal })
      .catch(() => 'cancelled'),
  ];
  expect(model.capacity()).toMatchObject({ queued: 2, freeSlots: 0 });
  const refused = [generate(model, { prompt: 'a' }), admitted.fork({}).step([1])].map((step) =>
    expectError(step, 'BUSY'),
  );
  controller.abort();
  expect(model.capacity().freeSlots).toBe(1);
  await Promise.all([
    ...refused,
    ...queued,
    model.createSequence().step([1]),
    admitted.fork().step([2]),
    admitted.step([2]),
  ]);
  expect(await queued[1]).toBe('cancelled');
});

test('a common prefix is evaluated once, even by requests that arrive together', async () => {
  const { model, rows } = await watched();
  const ask = (last: number, options = {}) =>
    generate(model, { prompt: [...range(40), last], maxTokens: 1, ...options });
  const results = await Promise.all([1, 2, 3].map((last) => ask(last)));
  expect(results.map(({ usage }) => usage.reusedTokens)).toEqual([0, 40, 40]);
  expect(rows()).toEqual([[41], [1, 1]]);

  const reused = async (options: object) => (await ask(4, options)).usage.reusedTokens;
  expect([await reused({}), await reused({ cacheKey: 'b' }), await reused({ cacheKey: 'b' })]).toEqual([40, 0, 40]);
  expect([
    await reused({ sharePrefix: false }),
    await reused({ cacheKey: 'c', sharePrefix: false }),
    await reused({ cacheKey: 'c' }),
  ]).toEqual([0, 0, 0]);
});

test('under pressure, idle prefixes go first, from their ends, and then the sequence of the lowest rank', async () => {
  const { model } = await watched({ pageTokens: 4 }, { cacheBytes: 8 * 16 });
  const fill = async (tokens: number[], priority = 0) => {
    const sequence = model.createSequence({ priority });
    await sequence.step(tokens);
    sequence.commit();
    return sequence;
  };
  expect(model.info.contextLength).toBe(32);
  (await fill(range(16))).dispose();
  const outranked = await fill(range(12, 50), -1);
  await fill(range(12, 100));
  expect(model.cacheUsage()).toMatchObject({ pages: 6, idlePages: 2, preemptions: 0 });
  expect(model.capacity().freeTokens).toBe(8);
  const again = await fill(range(16));
  expect([again.reusedRows, model.cacheUsage().preemptions]).toEqual([8, 1]);

  expect(outranked.logits()).toEqual(await fresh(range(12, 50)));
  await outranked.step([7]);
  expect(outranked.logits()).toEqual(await fresh([...range(12, 50), 7]));
});

test('idle prefixes stay within their own budget', async () => {
  const { model } = await watched({ pageTokens: 4 }, { idleCacheBytes: 3 * 16 });
  await generate(model, { prompt: range(40), maxTokens: 1 });
  expect(model.cacheUsage()).toMatchObject({ pages: 0, idlePages: 3 });
});

test('sequences that do not all fit take turns without thrashing', async () => {
  const { model, rows } = await watched({ pageTokens: 4 }, { cacheBytes: 20 * 16 });
  await Promise.all(range(16).map((token) => decode(model, token, 30)));
  expect(model.cacheUsage().preemptions).toBeGreaterThan(0);
  expect(
    rows()
      .flat()
      .reduce((a, b) => a + b),
  ).toBeLessThan(2 * 16 * 30);
});

test('a sequence that takes a moment between its steps is not evicted by one that waits', async () => {
  const { model } = await watched({ pageTokens: 4 }, { cacheBytes: 8 * 16 });
  const onChunk = () => new Promise<void>((resolve) => setTimeout(resolve, 1));
  await Promise.all([0, 50].map((first) => generate(model, { prompt: range(20, first), maxTokens: 12, onChunk })));
  expect(model.cacheUsage().preemptions).toBeLessThan(3);
});

test('a prefill is not kept waiting for pages by decodes of a lower rank, which go ahead of it in each batch', async () => {
  const { model, batches } = await watched({ pageTokens: 4 }, { cacheBytes: 20 * 16 });
  const outranked = generate(model, { prompt: range(16), maxTokens: 60 });
  await model.createSequence().step([1]);
  await model.createSequence({ priority: 1 }).step(range(72, 100));
  expect(batches.length).toBeLessThan(20);
  await outranked;
});
