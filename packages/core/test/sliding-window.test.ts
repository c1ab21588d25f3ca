import { createSession, generate, type Model, type SchedulerOptions, type Sequence } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { expect, test } from 'vitest';

// A page holds 4 tokens in 16 bytes, in the full group and in the window's alike.
const PAGE_BYTES = 16;
const WINDOW = 100;
const WINDOW_PAGES = WINDOW / 4;
const range = (length: number, first = 0) => Array.from({ length }, (_, index) => (first + index) % 200);
const load = (scheduler?: SchedulerOptions) => scriptedBackend({ windows: [WINDOW] }).load('any', { scheduler });

const plain = await scriptedBackend().load('any');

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
  using fresh = await extend(plain.createSequence(), [...sequence.tokens]);
  expect(sequence.logits()).toEqual(fresh.logits());
  return model.counters().rows - rows - 1;
}

test.each([4000, 8])('a sliding layer holds its window and a few checkpoints, in steps of %i', async (rowsPerStep) => {
  const model = await load();
  await extend(model.createSequence(), range(4000), rowsPerStep);
  const { pages, idlePages } = model.cacheUsage();
  // The 16 rows before the window are held too.
  expect(pages).toBe(4000 / 4 + WINDOW_PAGES + 4);
  expect(idlePages).toBeGreaterThan(2 * WINDOW_PAGES);
  expect(idlePages).toBeLessThanOrEqual(8 * WINDOW_PAGES);
});

test('going back a few rows costs nothing, even with no checkpoints', async () => {
  const model = await load({ checkpointBytes: 0, idleCacheBytes: 0 });
  const sequence = await extend(model.createSequence(), range(300));
  for (let count = 0; count <= 16; count++) {
    await sequence.step(range(16, count), { logits: 'all' });
    sequence.commit(count);
    using fork = sequence.fork();
    expect([await rowsAgain(model, fork), await rowsAgain(model, sequence)]).toEqual([0, 0]);
  }
  expect(model.cacheUsage().idlePages).toBe(0);
  sequence.rewind(200);
  expect(await rowsAgain(model, sequence)).toBe(200);
});

test('a rewind to any length evaluates about twice its distance again, at most', async () => {
  const model = await load();
  const sequence = await extend(model.createSequence({ sharePrefix: false }), range(3000), 10);
  const costs = [];
  for (const distance of [1, 17, 99, 130, 333, 700, 1499, 2500, 2999]) {
    using fork = sequence.fork();
    fork.rewind(3000 - distance);
    costs.push(await rowsAgain(model, fork));
    expect(costs.at(-1)).toBeLessThanOrEqual(distance < WINDOW ? 0 : 2 * distance + WINDOW);
  }
  expect(Math.max(...costs)).toBeGreaterThan(0);
});

test('a session goes back to the end of its last prompt for nothing, however long the answer was', async () => {
  using session = createSession(await load(), { sharePrefix: false });
  await generate(session, { prompt: range(730), maxTokens: 900 });
  const { usage } = await generate(session, { prompt: [...range(728), ...range(50, 7)], maxTokens: 1 });
  expect([usage.reusedTokens, session.model.counters().rows]).toEqual([728, 730 + 899 + 50]);
});

test('a prompt and an answer are reused, and from its third use a long prefix that prompts share', async () => {
  const model = await load();
  const ask = (prompt: number[], maxTokens = 1) => generate(model, { prompt, maxTokens });
  const { tokens } = await ask(range(1500), 400);
  const diverging = [1, 2].map((first) => [...range(650), ...range(600, first)]);
  const reused = [];
  for (const prompt of [range(1500), [...range(1500), ...tokens], ...diverging])
    reused.push((await ask(prompt)).usage.reusedTokens);
  expect(reused).toEqual([1496, 1896, expect.toSatisfy((count: number) => count < 648), 648]);
});

test('a prefix that is shorter than the window is reused at once', async () => {
  const model = await load();
  await generate(model, { prompt: range(90), maxTokens: 1 });
  expect((await generate(model, { prompt: [...range(45), 1], maxTokens: 1 })).usage.reusedTokens).toBe(44);
});

test('cacheBytes covers every group, and a window leaves more of it to the context', async () => {
  const cacheBytes = 300 * PAGE_BYTES;
  let most = 0;
  const onBatch = () => void (most = Math.max(most, model.cacheUsage().bytes + model.cacheUsage().idleBytes));
  const model: Model = await scriptedBackend({ windows: [WINDOW], onBatch }).load('any', { scheduler: { cacheBytes } });
  // Two groups that kept everything would have room for 600 tokens.
  expect(model.info.contextLength).toBe(1016);
  const ask = (target: Model) =>
    Promise.all(
      range(3).map(async (first) => (await generate(target, { prompt: range(996, first), maxTokens: 20 })).tokens),
    );
  expect(await ask(model)).toEqual(await ask(plain));
  expect(most).toBe(cacheBytes);
  expect(model.cacheUsage().pages).toBe(0);
});

test('a window goes when the page that it ends with is evicted', async () => {
  const model = await load({ idleCacheBytes: 0 });
  await generate(model, { prompt: range(500), maxTokens: 9 });
  expect(model.cacheUsage()).toMatchObject({ pages: 0, idlePages: 0 });
});

test("a fork that goes back into a checkpoint does not write over its parent's", async () => {
  const model = await load();
  const sequence = await extend(model.createSequence({ sharePrefix: false }), range(290), 10);
  using fork = sequence.fork();
  fork.rewind(150);
  await extend(fork, [99, 98]);
  sequence.rewind(160);
  expect(await rowsAgain(model, sequence)).toBe(0);
});
