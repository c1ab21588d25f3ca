import { greedyToken, type Chunk, type Model } from '@tokenstep/core';
import { scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits } from '../../../test/support/logits';

const range = (length: number, first = 0) => Array.from({ length }, (_, index) => (first + index) % 200);

async function watched(options: ScriptedOptions = {}) {
  const batches: (readonly Chunk[])[] = [];
  const onBatch = (batch: readonly Chunk[]) => (batches.push(batch), options.onBatch?.(batch));
  const model = await scriptedBackend({ ...options, onBatch }).load('any');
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
  expect(rows()).toEqual([
    [1, 31],
    [1, 31],
    [1, 28],
  ]);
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
  expect(model.cacheUsage()).toEqual({ pages: 3, bytes: 48 });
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

test('a sequence that is disposed in mid-batch frees its pages afterwards', async () => {
  const { model } = await watched({ onBatch: () => sequence.dispose() });
  const sequence = model.createSequence();
  await expectError(sequence.step(range(9)), 'DISPOSED');
  expect(model.cacheUsage().pages).toBe(0);
});
