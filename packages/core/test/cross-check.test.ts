import { crossCheck, generate, type Backend } from '@tokenstep/core';
import { scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { modelDrafter } from '@tokenstep/speculative';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';

const row = (length: number, last = 0.5) => [
  ...Array.from({ length: 9 }, (_, token) => (token === length % 9 ? 9 : 1)),
  last,
];
const sound = (options?: ScriptedOptions) => scriptedBackend({ script: (history) => row(history.length), ...options });
/** Off by one bit, in a token that is never chosen. */
const flawed = (at: number) =>
  sound({ script: (history) => row(history.length, history.length === at + 1 ? 0.5 + 2 ** -24 : 0.5) });
const checked = (backend: Backend, reference = sound()) =>
  crossCheck(backend, { ...reference, name: 'reference' }).load('any');
const request = { prompt: [1, 2, 3], maxTokens: 12 };

test('backends that agree give what either would', async () => {
  const plain = await generate(await sound().load('any'), request);
  const model = await checked(sound());
  expect((await generate(model, request)).tokens).toEqual(plain.tokens);
  expect((await generate(model, { ...request, drafter: modelDrafter(await checked(sound())) })).tokens).toEqual(
    plain.tokens,
  );
  expect(await model.createSequence().stepGreedy?.(1, 3)).toEqual([1, 2, 3]);
  expect(model.cacheUsage().pages).toBe(1);
});

test('one bit of one logit fails the step that has it, even when only the best token is wanted', async () => {
  const model = await checked(flawed(7));
  await expectError(
    generate(model, request),
    'BACKEND_MISMATCH',
    /scripted and reference differ in the row at position 7, where the logit of token 9/,
  );
  await expectError(model.createSequence().step([1]), 'BACKEND_MISMATCH', /position 7/);
});

test('the first of several rows is named', async () => {
  const sequence = (await checked(flawed(1))).createSequence();
  await expectError(
    sequence.step([1, 2, 3], { logits: 'none', reductions: { rows: 'all' } }),
    'BACKEND_MISMATCH',
    /position 1,/,
  );
});

test('a greedy chunk is compared by its reductions', async () => {
  const sequence = (await checked(flawed(2))).createSequence();
  await expectError(
    () => sequence.stepGreedy?.(1, 4, { reductions: { topK: 10 } }),
    'BACKEND_MISMATCH',
    /position 2, where its reductions/,
  );
});

test.each([0, 1])('a step that fails on side %i alone can be tried again', async (side) => {
  let failures = 1;
  const failing = sound({ onBatch: () => (failures-- > 0 ? Promise.reject(new Error('once')) : undefined) });
  const sequence = (await (side === 0 ? checked(failing) : checked(sound(), failing))).createSequence();
  await expectError(sequence.step([1]), 'BACKEND_FAILED');
  await sequence.step([1]);
  expect([...sequence.logits().subarray(0, 10)]).toEqual(row(1));
});

test('different weights are refused, and both models are disposed', async () => {
  const model = await sound().load('any');
  const other = { name: 'other', load: async () => ({ ...model, info: { ...model.info, fingerprint: 'other' } }) };
  await expectError(checked(other), 'BACKEND_MISMATCH', /different weights/);
  await expectError(() => model.createSequence(), 'DISPOSED');
});
