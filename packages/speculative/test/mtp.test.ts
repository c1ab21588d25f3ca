import { cpu } from '@tokenstep/backend-cpu';
import { createSession, generate, type Model, type Sequence } from '@tokenstep/core';
import { scriptedBackend, type Script } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { chainDrafters, lookupDrafter, modelDrafter, mtpDrafter } from '@tokenstep/speculative';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { bitsOf } from '../../../test/support/logits';
import { anyRequest, babble, outcome } from '../../../test/support/requests';
import { fixture } from '../../../test/support/sources';

const scripted = (head: Script, script?: Script, scheduler = {}) =>
  scriptedBackend({ memory: 'hybrid', script, head }).load('any', { mtp: true, scheduler });
const sometimesWrong: Script = (history) => (history.length % 5 === 0 ? 98 : babble(history));

test.each([1, 4])(
  'a head that knows the model is always right to depth %i, since it shares the noise',
  async (depth) => {
    const model = await scripted(() => undefined);
    const request = {
      prompt: 'ab',
      maxTokens: 1 + 4 * (depth + 1),
      sampler: createSampler({ temperature: 1, seed: 3 }),
    };
    const { speculation } = await generate(model, { ...request, drafter: mtpDrafter({ depth }), draftLength: 9 });
    const { drafted, accepted } = speculation ?? {};
    expect([drafted, accepted]).toEqual([4 * depth, drafted]);
  },
);

test('a head that is unsure drafts nothing', async () => {
  const drafter = mtpDrafter({ minProbability: 0.5 });
  const { speculation } = await generate(await scripted(() => undefined), {
    prompt: 'a',
    maxTokens: 9,
    drafter,
    draftLength: 3,
  });
  expect(speculation).toMatchObject({ drafted: 0 });
  expect(speculation?.error).toBeUndefined();
});

test('generations that draft together, under small budgets, each give the tokens of the plain loop', async () => {
  const plain = await scriptedBackend({ script: babble }).load('any');
  const model = await scripted(sometimesWrong, babble, {
    cacheBytes: 24 * 16,
    checkpointBytes: 3 * 1024,
    batchRows: 24,
  });
  const small = await scriptedBackend({ memory: 'recurrent', script: sometimesWrong }).load('any');
  const drafter = fc.constantFrom(
    mtpDrafter(),
    chainDrafters(lookupDrafter({ minMatch: 4 }), mtpDrafter({ depth: 6 })),
    modelDrafter(small),
  );
  let accepted = 0;
  const property = fc.asyncProperty(
    fc.array(fc.tuple(anyRequest, drafter), { minLength: 8, maxLength: 8 }),
    async (clients) => {
      const expected = await Promise.all(clients.map(([request]) => generate(plain, request)));
      const results = await Promise.all(
        clients.map(([request, drafter]) => generate(model, { ...request, drafter, draftLength: 6 })),
      );
      expect(results.map(outcome)).toEqual(expected.map(outcome));
      expect(results.flatMap(({ speculation }) => speculation?.error ?? [])).toEqual([]);
      for (const { speculation } of results) accepted += speculation?.accepted ?? 0;
    },
  );
  await fc.assert(property, { numRuns: 40, endOnFailure: true });
  expect(accepted).toBeGreaterThan(500);
  expect(model.cacheUsage()).toMatchObject({ pages: 0, states: 0 });
  expect(model.cacheUsage().preemptions).toBeGreaterThan(0);
});

test('an abort in the middle of a draft leaves a session as it was, and holds nothing', async () => {
  const controller = new AbortController();
  const model = await scripted(() => void controller.abort('enough'));
  const session = createSession(model);
  const request = { prompt: 'abc', maxTokens: 9, drafter: mtpDrafter(), draftLength: 3 };
  await expect(generate(session, { ...request, signal: controller.signal })).rejects.toBe('enough');
  expect((await generate(session, request)).tokens).toEqual(
    (await generate(model, { prompt: 'abc', maxTokens: 9 })).tokens,
  );
  session.dispose();
  expect(model.cacheUsage()).toMatchObject({ pages: 0, states: 0 });
});

test('on the CPU, the head is in step after partial commits, a rewind, a fork and a reused prefix', async () => {
  const tokens = Array.from({ length: 75 }, (_, index) => (index * index * 31 + 7) % 300);
  const drafts = async (sequence: Sequence) => {
    using head = sequence.forkHead?.() as Sequence;
    await head.step([5, 6, 7], { logits: 'all' });
    return [0, 1, 2].map((row) => bitsOf(head.logits(row)));
  };
  const holding = async (model: Model, length: number, sharePrefix = false) => {
    const sequence = model.createSequence({ sharePrefix });
    await sequence.step(tokens.slice(0, length));
    sequence.commit();
    return sequence;
  };
  await using model = await cpu().load(fixture('tiny/qwen35'), { mtp: true });
  await using headless = await cpu().load(fixture('tiny/qwen35'));
  const expectInStep = async (sequence: Sequence) =>
    expect(await drafts(sequence)).toEqual(await drafts(await holding(model, sequence.tokens.length)));

  const sequence = await holding(model, 20, true);
  while (sequence.tokens.length < tokens.length) {
    await sequence.step([...tokens.slice(sequence.tokens.length, sequence.tokens.length + 5), 1, 2]);
    sequence.commit(5);
    await expectInStep(sequence);
  }
  const reusing = await holding(model, 65, true);
  expect([reusing.reusedRows, reusing.logits()]).toEqual([64, (await holding(headless, 65)).logits()]);
  await expectInStep(reusing);
  for (const length of [73, 64, 33, 1]) {
    sequence.rewind(length);
    await expectInStep(sequence.fork());
  }
});

test('a model without a head is a clear error, and so is a bad depth', async () => {
  const drafter = chainDrafters(lookupDrafter(), mtpDrafter());
  const model = await scriptedBackend({ head: babble }).load('any');
  await expectError(generate(model, { prompt: 'a', drafter }), 'UNSUPPORTED_MODEL', 'mtp: true');
  await expectError(scriptedBackend().load('any', { mtp: true }), 'UNSUPPORTED_MODEL', 'no prediction head');
  expect(() => mtpDrafter({ depth: 0 })).toThrow('depth');
  expect(drafter.name).toBe('lookup+mtp');
});
