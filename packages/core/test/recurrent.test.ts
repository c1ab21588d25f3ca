import { generate, type Model, type SchedulerOptions, type Sequence } from '@tokenstep/core';
import type { Chunk } from '@tokenstep/core/authoring';
import { scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';

const STATE_BYTES = 1024;
const range = (length: number, first = 0) => Array.from({ length }, (_, index) => (first + index) % 200);
const load = (options: ScriptedOptions = {}, scheduler?: SchedulerOptions) =>
  scriptedBackend({ memory: 'hybrid', ...options }).load('any', { scheduler, mtp: 'head' in options });

const plain = await load({ memory: 'attention' });
async function fresh(tokens: readonly number[]) {
  using sequence = plain.createSequence();
  await sequence.step(tokens);
  return sequence.logits();
}

async function extend(sequence: Sequence, tokens: number[], rowsPerStep = tokens.length) {
  for (let first = 0; first < tokens.length; first += rowsPerStep) {
    await sequence.step(tokens.slice(first, first + rowsPerStep));
    sequence.commit();
  }
  return sequence;
}

/** Steps one more token, checks its logits, and gives how many other rows that took. */
async function rowsAgain(model: Model, sequence: Sequence) {
  const { rows } = model.counters();
  await extend(sequence, [7]);
  expect(sequence.logits()).toEqual(await fresh(sequence.tokens));
  return model.counters().rows - rows - 1;
}

describe.each(['hybrid', 'recurrent'] as const)('a %s model', (memory) => {
  test.each([64, 5])(
    'keeps any part of a short step for nothing, with no checkpoints and batches of %i',
    async (batchRows) => {
      const model = await load({ memory }, { checkpointBytes: 0, batchRows });
      const sequence = await extend(model.createSequence(), range(30));
      for (let count = 0; count <= 16; count++) {
        await sequence.step(range(16, count), { logits: 'all' });
        sequence.commit(count);
        using fork = sequence.fork();
        expect([await rowsAgain(model, fork), await rowsAgain(model, sequence)]).toEqual([0, 0]);
      }
      expect(model.cacheUsage().checkpoints).toBe(0);
    },
  );

  test('goes back no further than the start of a long step that is partly kept, or that fails', async () => {
    const onBatch = ([chunk]: readonly Chunk[]) =>
      chunk.tokens.includes(222) ? Promise.reject(new Error()) : undefined;
    const model = await load({ memory, onBatch }, { checkpointBytes: 0 });
    const sequence = await extend(model.createSequence(), range(30));
    await sequence.step(range(150));
    sequence.commit(9);
    expect(await rowsAgain(model, sequence)).toBe(9);
    await expectError(sequence.step([...range(150), 222]), 'BACKEND_FAILED');
    expect(await rowsAgain(model, sequence)).toBe(0);
  });

  test('rewinds to a near checkpoint, of which it keeps few', async () => {
    const model = await load({ memory });
    const sequence = await extend(model.createSequence({ sharePrefix: false }), range(1500), 1);
    expect(model.cacheUsage().checkpoints).toBeLessThan(10);
    for (const distance of [1, 2, 30, 64, 100, 333, 700, 1499]) {
      using fork = sequence.fork();
      fork.rewind(1500 - distance);
      expect(await rowsAgain(model, fork)).toBeLessThanOrEqual(Math.max(64, distance));
    }
  });

  test('learns to keep close checkpoints when it keeps going back a few rows', async () => {
    const model = await load({ memory });
    const sequence = await extend(model.createSequence({ sharePrefix: false }), range(30));
    const costs = [];
    for (let round = 0; round < 12; round++) {
      await extend(sequence, range(5, round), 1);
      sequence.rewind(sequence.tokens.length - 3);
      costs.push(await rowsAgain(model, sequence));
    }
    expect(Math.min(...costs.slice(0, 2))).toBeGreaterThan(3);
    expect(Math.max(...costs.slice(2))).toBeLessThanOrEqual(3);
  });

  test('reuses a prompt, an answer, and from its third use a prefix that prompts share', async () => {
    const model = await load({ memory });
    const ask = (prompt: number[], maxTokens = 1) => generate(model, { prompt, maxTokens });
    const { tokens } = await ask(range(90), 40);
    const reused = [];
    const diverging = [1, 2].map((first) => [...range(45), ...range(30, first)]);
    for (const prompt of [range(90), [...range(90), ...tokens], ...diverging])
      reused.push((await ask(prompt)).usage.reusedTokens);
    expect(reused).toEqual([88, 128, 0, 44]);
  });

  test('evaluates a prompt once for requests that arrive together', async () => {
    const model = await load({ memory });
    await Promise.all(range(4).map((last) => generate(model, { prompt: [...range(101), last], maxTokens: 1 })));
    expect(model.counters().rows).toBe(100 + 4 * 2);
  });
});

test('without attention, a text goes on in a cache of constant size', async () => {
  let pages = 0;
  const model = await load(
    { memory: 'recurrent', onBatch: ([chunk]) => void (pages = chunk.pages.length) },
    { cacheBytes: 0, checkpointBytes: 2 * STATE_BYTES },
  );
  const sequence = await extend(model.createSequence(), range(1000), 10);
  const before = { ...model.cacheUsage(), listed: pages };
  await extend(sequence, range(5000), 10);
  expect({ ...model.cacheUsage(), listed: pages }).toEqual(before);
  expect([model.info.contextLength, before.bytes, before.stateBytes]).toEqual([Infinity, 0, 3 * STATE_BYTES]);
});

test('a state goes when the page that it ends is evicted', async () => {
  const model = await load({}, { idleCacheBytes: 0 });
  await generate(model, { prompt: range(90), maxTokens: 9 });
  expect(model.cacheUsage().stateBytes).toBe(0);
});

test("a head's rows are batched with other heads', ahead of the model's, and never reach the prefix cache", async () => {
  const batches: unknown[] = [];
  const model = await load({ head: () => 5, onBatch: (batch) => void batches.push(batch.map(({ entry }) => entry)) });
  const sequence = await extend(model.createSequence(), range(10));
  const heads = range(2).map(() => sequence.forkHead?.() as Sequence);
  await Promise.all([sequence.step([1]), ...heads.map((head) => head.step(range(3, 10)))]);
  expect(batches.slice(1)).toEqual([['mtp', 'mtp'], ['mtp', 'mtp'], ['mtp', 'mtp'], ['main']]);
  expect(heads[0].logits()[5]).toBe(100);
  const again = await extend(model.createSequence(), range(14));
  expect([again.reusedRows, again.logits()]).toEqual([8, await fresh(range(14))]);
});

test('a head that must first catch up with a rewound sequence spares the sequence that work', async () => {
  const model = await load({ head: () => undefined });
  const sequence = await extend(model.createSequence(), range(60));
  sequence.rewind(50);
  using head = sequence.forkHead?.() as Sequence;
  await head.step([1]);
  expect(await rowsAgain(model, sequence)).toBe(2);
});

test('beyond liveStateBytes, sequences wait or are preempted, and a lone one runs with its head', async () => {
  let most = 0;
  const onBatch = () => void (most = Math.max(most, model.cacheUsage().states));
  const model: Model = await load(
    { memory: 'recurrent', onBatch },
    { liveStateBytes: 6 * STATE_BYTES, checkpointBytes: 0 },
  );
  const sequences = await Promise.all(range(20).map((first) => extend(model.createSequence(), range(30, first), 3)));
  expect([most, model.counters().rows < 2 * 20 * 30]).toEqual([6, true]);
  expect(await rowsAgain(model, sequences[5])).toBeGreaterThan(0);

  const lone = await load({ head: () => undefined }, { liveStateBytes: 0 });
  const sequence = await extend(lone.createSequence(), range(30), 3);
  await sequence.forkHead?.().step([1, 2]);
  expect([await rowsAgain(lone, sequence), lone.cacheUsage().preemptions]).toEqual([0, 0]);
});

test('a step that a disposal waits for may reuse the numbers of states', async () => {
  const model = await load({}, { batchRows: 17, checkpointBytes: 0 });
  const step = model.createSequence().step(range(150));
  await model.dispose();
  await expect(step).resolves.toBeUndefined();
});

test.each(['checkpointBytes', 'liveStateBytes'])('a negative or NaN %s is refused', async (name) => {
  for (const bytes of [-1, NaN]) await expectError(load({}, { [name]: bytes }), 'INVALID_ARGUMENT', name);
});
