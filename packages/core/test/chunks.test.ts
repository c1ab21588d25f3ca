// Steps that the backend takes by itself. The scripted one guesses the arg-max, so under a sampler it is often wrong.
import { createDecoder, generate, type Drafter, type LoadOptions } from '@tokenstep/core';
import type { Chunk } from '@tokenstep/core/authoring';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { composeSampler, createSampler, temperature, topK, topP } from '@tokenstep/sampler';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { anyRequest, babble, outcome } from '../../../test/support/requests';

const load = (options?: ScriptedOptions, how?: LoadOptions) =>
  scriptedBackend({ script: babble, ...options }).load('any', how);
const messages = [{ role: 'user', content: 'Hi' }];
const endless = { prompt: 'abc', ignoreEos: true };

async function watched(options?: ScriptedOptions) {
  const chunks: Chunk[] = [];
  return { chunks, model: await load({ ...options, onBatch: (batch) => void chunks.push(...batch) }) };
}

test("chunks give the plain loop's result, alone or beside others, whatever the backend can do", async () => {
  const anyBackend = fc.record({
    greedyChunks: fc.constantFrom(true, true, false),
    stepsAhead: fc.constantFrom(1, 3, 16),
    memory: fc.constantFrom('attention', 'recurrent', 'hybrid' as const),
    windows: fc.constantFrom([], [5]),
    pageTokens: fc.constantFrom(4, 32),
  });
  let chunked = 0;
  const property = fc.asyncProperty(
    fc.array(anyRequest, { minLength: 1, maxLength: 3 }),
    fc.option(fc.integer({ min: 2, max: 9 }), { nil: undefined, freq: 2 }),
    anyBackend,
    async (requests, greedyChunk, backend) => {
      const [plain, model] = [await load(), await load(backend)];
      const results = await Promise.all(requests.map((request) => generate(model, { ...request, greedyChunk })));
      for (const [index, request] of requests.entries())
        expect(outcome(results[index])).toEqual(outcome(await generate(plain, request)));
      if (model.counters().chunkFlushes.count > 0) chunked++;
    },
  );
  await fc.assert(property, { numRuns: 400 });
  expect(chunked).toBeGreaterThan(20);
});

test.each([1, 2, 3, 4, 5])('a chunk ends at a stop token after %i tokens, in one call for four', async (length) => {
  const { model, chunks } = await watched({ script: reply('abcde'.slice(0, length)) });
  expect((await generate(model, { messages, greedyChunk: 4 })).text).toHaveLength(length);
  expect(chunks).toHaveLength(1 + Math.ceil(length / 4));
});

test("by default they grow to the backend's limit, and greedyChunk: 1 turns them off", async () => {
  const { model, chunks } = await watched({ stepsAhead: 8 });
  await generate(model, { ...endless, maxTokens: 40 });
  expect(chunks.map(({ position }) => position)).toEqual([0, 3, 4, 6, 9, 13, 19, 27, 35]);
  await generate(model, { ...endless, maxTokens: 40, greedyChunk: 1 });
  expect(chunks).toHaveLength(9 + 40);
});

test('they run where a drafter has nothing to offer, and start short again after a draft', async () => {
  const { tokens } = await generate(await load(), { ...endless, maxTokens: 30 });
  const drafter: Drafter = { draft: ({ history }) => (history.length === 14 ? tokens.slice(11, 14) : []) };
  const { model, chunks } = await watched({ stepsAhead: 8 });
  const result = await generate(model, { ...endless, maxTokens: 30, drafter, draftLength: 3 });
  expect(result).toMatchObject({ tokens, speculation: { drafted: 3, accepted: 3 } });
  expect(chunks.map(({ position }) => position)).toEqual([0, 3, 4, 6, 9, 13, 17, 18, 19, 21, 24, 28]);
});

test('a loop that takes only the first choice of each step wastes at most a third of its rows', async () => {
  const model = await load({ stepsAhead: 16 });
  using sequence = model.createSequence();
  using decoder = createDecoder(model, sequence, { stopTokens: [] });
  let token = 1;
  for (let count = 0; count < 60; count++) [{ token }] = await decoder.step([token]);
  expect(sequence.tokens).toHaveLength(60);
  expect(model.counters().rows).toBe(80);
});

test('the backend is told of the draw, with the tokens that its noise takes in', async () => {
  const { model, chunks } = await watched({ stepsAhead: 8 });
  const settings = { temperature: 0.7, topK: 5, topP: 0.9, minP: 0.1, seed: 3 };
  const prompt = Array.from({ length: 70 }, (_, token) => token);
  const { tokens } = await generate(model, { prompt, maxTokens: 4, minTokens: 4, sampler: createSampler(settings) });
  const history = [...prompt, ...tokens.slice(0, 2)].slice(-64);
  expect(chunks.find(({ draw }) => draw)?.draw).toEqual({ ...settings, completion: 0, history });
});

test.each([
  ['needs whole rows', createSampler({ topP: 0.9 })],
  ['has a stage that a draw lacks', createSampler({ topK: 5, typicalP: 0.5 })],
  ['has its stages in another order', composeSampler([topK(5), topP(0.5), temperature(2)])],
])('a sampler that %s gets no guesses', async (_, sampler) => {
  const model = await load({ stepsAhead: 8 });
  await generate(model, { ...endless, maxTokens: 20, sampler });
  expect(model.counters()).toMatchObject({ steps: 20, chunkFlushes: { count: 0 } });
});

test('a recurrent model finds its reply in the prefix cache, as it does without chunks', async () => {
  const reused = async (stepsAhead: number) => {
    const model = await load({ memory: 'hybrid', pageTokens: 32, stepsAhead });
    const { tokens } = await generate(model, { ...endless, maxTokens: 110 });
    const prompt = [...model.tokenizer.encode(endless.prompt), ...tokens];
    return (await generate(model, { prompt, maxTokens: 1 })).usage.reusedTokens;
  };
  expect([await reused(1), await reused(13)]).toEqual([96, 96]);
});

test('nobody is preempted to make room for a chunk', async () => {
  const model = await load({ memory: 'recurrent', stepsAhead: 8 }, { scheduler: { liveStateBytes: 5 * 1024 } });
  const run = () => generate(model, { ...endless, maxTokens: 20 });
  await Promise.all([run(), run()]);
  expect(model.counters()).toMatchObject({ preemptions: 0, chunkFlushes: { count: 0 } });
  await run();
  expect(model.counters().chunkFlushes.count).toBeGreaterThan(0);
});

test('a draw out of range is refused by name', async () => {
  const sequence = (await load({ stepsAhead: 8 })).createSequence();
  await expectError(
    async () => sequence.stepAhead?.(1, 4, { draw: { topK: 2, topP: 2 } }),
    'INVALID_ARGUMENT',
    /draw\.topP/,
  );
});
