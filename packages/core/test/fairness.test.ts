// Turns, on a clock that only batches move.
import { generate, stream, type Model } from '@tokenstep/core';
import { createModel, type Chunk } from '@tokenstep/core/authoring';
import { scriptedBackend } from '@tokenstep/core/testing';
import { expect, test } from 'vitest';
import { scriptedEngine } from '../src/testing/scripted-engine';

const { info, tokenizer } = await scriptedBackend().load('any');
const prompt = (length: number, first = 0) => Array.from({ length }, (_, index) => (first + index) % 200);
const firstToken = (model: Model, length: number, first = 0) =>
  generate(model, { prompt: prompt(length, first), maxTokens: 1, sharePrefix: false });

/** A batch takes 9 ms, and a row 1 ms more, or twice that at position 1000. */
function timedModel(onBatch?: (batch: readonly Chunk[]) => void) {
  const time = { now: 0 };
  const batches: number[][] = [];
  const engine = scriptedEngine({
    batchRows: 256,
    pageTokens: 32,
    greedyChunks: false,
    onBatch(batch) {
      batches.push(batch.map(({ tokens }) => tokens.length));
      time.now += batch.reduce((ms, { tokens, position }) => ms + tokens.length * (1 + position / 1000), 9);
      onBatch?.(batch);
    },
  });
  return { model: createModel(engine, info, tokenizer, { clock: () => time.now }), time, batches };
}

test('a prefill that is alone fills every batch', async () => {
  const { model, batches } = timedModel();
  await firstToken(model, 1000);
  expect(batches).toEqual([[256], [256], [256], [232]]);
});

test("a long prefill keeps a stream's gaps within a few plain steps, and still gets most of the time", async () => {
  const { model, time } = timedModel();
  const gaps: number[] = [];
  let [last, isDone] = [0, false];
  for await (const { tokens } of stream(model, { prompt: [1] })) {
    expect(tokens).toHaveLength(1);
    if (gaps.push(time.now - last) === 5) void firstToken(model, 2000).then(() => (isDone = true));
    last = time.now;
    if (isDone) break;
  }
  expect(Math.max(...gaps)).toBeLessThan(5 * gaps[1]);
  // Its rows alone take 4000 ms.
  expect(time.now).toBeLessThan(1.8 * 4000);
});

test('a short prompt passes a long one', async () => {
  let short: Promise<number> | undefined;
  const { model, time } = timedModel(([{ position }]) => {
    const began = time.now;
    if (position === 512) short ??= firstToken(model, 30, 7).then(() => time.now - began);
  });
  await firstToken(model, 3000);
  expect(await short).toBeLessThan(4 * (9 + 30));
});

test('an endless run of short prompts does not starve a long one', async () => {
  const { model, batches } = timedModel();
  let isDone = false;
  const long = firstToken(model, 600).then(() => (isDone = true));
  const client = async (first: number) => {
    while (!isDone && batches.length < 500) await firstToken(model, 100, first);
  };
  await Promise.all([long, ...prompt(8, 1).map(client)]);
  expect(batches.length).toBeLessThan(50);
});
