import { generate, type Model } from '@tokenstep/core';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { chainDrafters, chooseDrafter, lookupDrafter } from '@tokenstep/speculative';
import { afterEach, expect, test, vi } from 'vitest';

/** Text in which no two neighbouring characters come twice. */
const FILE = Array.from({ length: 4 }, (_, stride) =>
  Array.from({ length: 53 }, (__, index) => String.fromCharCode(65 + ((index * (stride + 1)) % 53))).join(''),
).join('');
const EDITED = `${FILE.slice(0, 100)}!${FILE.slice(101)}`;

afterEach(() => vi.restoreAllMocks());

/** A model that writes the edited file, on a made-up clock by which a batch takes 10 ms and a little for each row. */
async function editor(options: ScriptedOptions = {}) {
  let now = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => now);
  const batches: number[][] = [];
  const model = await scriptedBackend({
    script: reply(EDITED, '>'),
    batchRows: 256,
    onBatch(batch) {
      batches.push(batch.map(({ tokens }) => tokens.length));
      now += batch.reduce((ms, { tokens }) => ms + 0.2 * tokens.length, 10);
    },
    ...options,
  }).load('any');
  return { model, batches };
}

const rewrite = (model: Model) =>
  generate(model, { prompt: `${FILE}>`, maxTokens: EDITED.length, drafter: chooseDrafter(model) });

test('the default is the prediction head if there is one, and lookup otherwise', async () => {
  const plain = await scriptedBackend().load('any');
  const withHead = await scriptedBackend({ head: reply('x') }).load('any', { mtp: true });
  const own = lookupDrafter();
  expect([chooseDrafter(plain)?.name, chooseDrafter(withHead)?.name]).toEqual(['lookup', 'mtp']);
  expect(chooseDrafter(withHead, own)).toBe(own);
  expect(chooseDrafter(withHead, false)).toBeUndefined();
});

test('a chain leaves out the drafters that are missing', () => {
  const lookup = lookupDrafter();
  expect(chainDrafters(undefined, undefined)).toBeUndefined();
  expect(chainDrafters(lookup, undefined, lookup)?.name).toBe('lookup+lookup');
});

test('a copy is drafted in long steps, and goes on at once after an edit', async () => {
  const { model, batches } = await editor();
  const { text, origins = [] } = await rewrite(model);
  expect(text).toBe(EDITED);
  expect(origins.slice(100, 105)).toEqual(['correction', 'draft', 'draft', 'draft', 'draft']);
  expect(Math.max(...batches.slice(1).flat())).toBeGreaterThan(24);
  expect(batches.length).toBeLessThan(22);
});

test.each([
  ['an insertion', `${FILE.slice(0, 40)}!?${FILE.slice(40, 41)}`, 41],
  ['a longer replacement', `${FILE.slice(0, 40)}!?#${FILE.slice(42, 43)}`, 43],
  ['a deletion', `${FILE.slice(0, 40)}${FILE.slice(44, 45)}`, 45],
])('lookup finds its place one token after %s', async (_, written, next) => {
  const drafter = lookupDrafter({ prediction: FILE.slice(0, 53) });
  const run = await drafter.start?.({ model: await scriptedBackend().load('any') });
  const ask = async (text: string) => {
    const guess = await drafter.draft(
      { history: [...Buffer.from(text)], unchanged: 0, maxTokens: 4, context: {} },
      run,
    );
    return Buffer.from(Array.from(guess)).toString();
  };
  await ask(FILE.slice(0, 30));
  expect(await ask(written)).toBe(FILE.slice(next, next + 4));
});

test('a recurrent model gets no more rows than its journal holds', async () => {
  const { model, batches } = await editor({ memory: 'hybrid' });
  expect((await rewrite(model)).speculation?.byDepth).toHaveLength(15);
  expect(batches.length).toBeLessThan(40);
});

test.each([
  [3, true],
  [8, false],
])('with %i generations in a batch, drafting is %s', async (count, drafts) => {
  const { model, batches } = await editor();
  const results = await Promise.all(Array.from({ length: count }, () => rewrite(model)));
  expect(results.map(({ text }) => text)).toEqual(results.map(() => EDITED));
  const shared = batches.filter((batch) => batch.length === count).slice(1);
  expect(shared.length).toBeGreaterThan(5);
  expect(shared.flat().some((rows) => rows > 1)).toBe(drafts);
});
