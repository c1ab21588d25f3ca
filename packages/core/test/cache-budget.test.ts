import { generate, TokenstepError, type Model } from '@tokenstep/core';
import { createCacheBudget, createModel, type CacheBudget } from '@tokenstep/core/authoring';
import { scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { scriptedEngine } from '../src/testing/scripted-engine';

/** A page holds 4 tokens. */
const PAGE_BYTES = 16;
const unlimited = await scriptedBackend().load('any');
const ask = (model: Model, first: number, maxTokens = 60) =>
  generate(model, { prompt: [first, 1, 2], maxTokens, logprobs: 0 }).then(({ tokens }) => tokens);
const askAll = (models: Model[], count: number) =>
  Promise.all(Array.from({ length: count }, (_, index) => ask(models[index % models.length], index)));
const pagesOf = (models: Model[]) =>
  models.map((model) => model.cacheUsage()).reduce((sum, { pages, idlePages }) => sum + pages + idlePages, 0);
const modelWith = (budget?: CacheBudget, options: ScriptedOptions = {}) =>
  createModel(scriptedEngine(options), unlimited.info, unlimited.tokenizer, {}, budget);

/** Models on a machine with this many pages of memory, and the most that they have held at once. */
async function machine(pages: number, count = 1) {
  const seen = { mostPages: 0 };
  const budget = createCacheBudget(() => ({
    freeBytes: (pages - pagesOf(models)) * PAGE_BYTES,
    totalBytes: pages * PAGE_BYTES,
  }));
  const onBatch = () => void (seen.mostPages = Math.max(seen.mostPages, pagesOf(models)));
  const models = Array.from({ length: count }, () => modelWith(budget, { onBatch }));
  await budget.refresh();
  return { models, seen };
}

test.each([1, 2])('%i models keep to three quarters of the memory, and no token changes', async (count) => {
  const { models, seen } = await machine(64, count);
  expect(await askAll(models, 12)).toEqual(await askAll([unlimited], 12));
  expect(seen.mostPages).toBeGreaterThan(40);
  expect(seen.mostPages).toBeLessThanOrEqual(48);
  expect(models[0].info.contextLength).toBe(unlimited.info.contextLength);
});

test('a sequence that is alone may take all of the memory, and fails only beyond it', async () => {
  const [model] = (await machine(64)).models;
  expect(await ask(model, 0, 240)).toEqual(await ask(unlimited, 0, 240));
  await expectError(ask(model, 0, 300), 'OUT_OF_MEMORY', /use fewer tokens/);
  expect(model.cacheUsage().pages).toBe(0);
});

test('an allocation that fails preempts, and is tried again', async () => {
  let failures = 0;
  const model: Model = modelWith(undefined, {
    onBatch() {
      if (pagesOf([model]) <= 50) return;
      failures++;
      throw new TokenstepError('OUT_OF_MEMORY', 'A page could not be allocated.');
    },
  });
  expect(await askAll([model], 12)).toEqual(await askAll([unlimited], 12));
  expect(failures).toBeGreaterThan(0);
  expect(model.cacheUsage().preemptions).toBeGreaterThan(0);
});
