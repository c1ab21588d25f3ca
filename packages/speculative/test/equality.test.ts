import { cpu } from '@tokenstep/backend-cpu';
import { createSession, generate, type Drafter, type Model, type SchedulerOptions } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { chainDrafters, lookupDrafter, modelDrafter } from '@tokenstep/speculative';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { needsRealModels } from '../../../test/support/real';
import { anyRequest, babble, outcome, type Options } from '../../../test/support/requests';
import { fixture, SMOLLM2 } from '../../../test/support/sources';
import { anyDrafter, anyLength } from './drafters';

const scripted = (scheduler?: SchedulerOptions) => scriptedBackend({ script: babble }).load('any', { scheduler });

function withRealDrafters(small: Model) {
  const real = [
    lookupDrafter(),
    modelDrafter(small),
    chainDrafters(lookupDrafter({ minMatch: 3 }), modelDrafter(small, { minProbability: 0.3 })),
  ];
  return fc.oneof(
    anyDrafter,
    fc.constantFrom(...real).map((drafter) => (): Drafter => drafter),
  );
}

async function expectPlainTokens(model: Model, small: Model, requests: fc.Arbitrary<Options>, numRuns: number) {
  let accepted = 0;
  const property = fc.asyncProperty(
    requests,
    withRealDrafters(small),
    anyLength,
    async (request, make, draftLength) => {
      using plain = createSession(model);
      using drafted = createSession(model);
      const expected = await generate(plain, request);
      const result = await generate(drafted, { ...request, drafter: make(expected.tokens), draftLength });
      expect(outcome(result)).toEqual(outcome(expected));
      expect(drafted.save()).toEqual(plain.save());
      accepted += result.speculation?.accepted ?? 0;
    },
  );
  await fc.assert(property, { numRuns, endOnFailure: numRuns < 100 });
  expect(accepted).toBeGreaterThan(numRuns);
  expect([model.cacheUsage().pages, small.cacheUsage().pages]).toEqual([0, 0]);
}

/** Sixteen at once, some speculating, some in chunks and some aborted, each against the same request run alone. */
async function expectAloneUnderLoad(alone: Model, crowded: Model, requests: fc.Arbitrary<Options>, numRuns: number) {
  const client = fc.record({
    request: requests,
    make: fc.option(anyDrafter),
    abortAt: fc.option(fc.nat(12), { freq: 2 }),
    extra: fc.record({ priority: fc.nat(2), greedyChunk: fc.constantFrom(1, 5), draftLength: anyLength }),
  });
  let finished = 0;
  const property = fc.asyncProperty(fc.array(client, { minLength: 16, maxLength: 16 }), async (clients) => {
    const expected = [];
    for (const { request } of clients) expected.push(await generate(alone, { ...request, sharePrefix: false }));
    const runs = expected.map(async (wanted, index) => {
      const { request, make, abortAt, extra } = clients[index];
      const controller = new AbortController();
      let chunks = 0;
      const onChunk = () => void (chunks++ === abortAt && setImmediate(() => controller.abort()));
      const result = await generate(crowded, {
        ...request,
        ...extra,
        drafter: make?.(wanted.tokens),
        onChunk,
        signal: controller.signal,
        keepPartial: true,
      });
      if (result.finishReason === 'aborted')
        expect(result.tokens).toEqual(wanted.tokens.slice(0, result.tokens.length));
      else expect(outcome(result)).toEqual(outcome(wanted));
      if (result.finishReason !== 'aborted') finished++;
    });
    await Promise.all(runs);
    expect([crowded.cacheUsage().pages, crowded.capacity().queued]).toEqual([0, 0]);
  });
  await fc.assert(property, { numRuns, endOnFailure: true });
  expect(finished, 'generations that ran to their end').toBeGreaterThan(4 * numRuns);
  // The scheduler reads the clock, so this count varies. `expectSameWhenPreempted` has one that does not.
  expect(crowded.cacheUsage().preemptions).toBeGreaterThan(0);
}

/** After each chunk, while the generation waits, a sequence of higher priority takes the whole cache from it. */
async function expectSameWhenPreempted(alone: Model, crowded: Model, numRuns: number) {
  let preempted = 0;
  async function takeWholeCache() {
    const before = crowded.cacheUsage();
    if (before.pages === 0) return;
    using rival = crowded.createSequence({ priority: 1, sharePrefix: false });
    await rival.step(new Int32Array(crowded.info.contextLength));
    expect(crowded.cacheUsage().preemptions).toBe(before.preemptions + 1);
    preempted++;
  }
  const fixedLength = fc.integer({ min: 1, max: 6 });
  const property = fc.asyncProperty(
    anyRequest,
    fc.option(anyDrafter),
    fixedLength,
    async (request, make, draftLength) => {
      const expected = await generate(alone, request);
      const drafter = make?.(expected.tokens);
      const result = await generate(crowded, { ...request, drafter, draftLength, onChunk: takeWholeCache });
      expect(outcome(result)).toEqual(outcome(expected));
    },
  );
  await fc.assert(property, { numRuns, endOnFailure: true });
  expect(preempted).toBeGreaterThan(3 * numRuns);
}

test('any drafter gives the tokens of the plain loop, on the scripted backend', async () => {
  await expectPlainTokens(await scripted(), await scripted(), anyRequest, 600);
});

test('and at the very end of the context', async () => {
  const model = await scriptedBackend({ script: babble, contextLength: 32 }).load('any');
  const small = await scriptedBackend({ script: babble, contextLength: 20 }).load('any');
  await expectPlainTokens(model, small, anyRequest, 150);
});

test('sixteen generations under a small cache each equal the same request alone, on the scripted backend', async () => {
  let peak = 0;
  const onBatch = () => void (peak = Math.max(peak, crowded.cacheUsage().pages + crowded.cacheUsage().idlePages));
  const crowded: Model = await scriptedBackend({ script: babble, onBatch }).load('any', {
    scheduler: { cacheBytes: 17 * 16, batchRows: 24 },
  });
  await expectAloneUnderLoad(await scripted(), crowded, anyRequest, 30);
  expect(peak).toBe(17);
});

test('and on the CPU', async () => {
  await using alone = await cpu().load(fixture('tiny/qwen3'));
  await using crowded = await cpu().load(fixture('tiny/qwen3'), { scheduler: { cacheBytes: 5 * 14_336 } });
  // Prompts that end just short of a page, so that the sequences soon want more.
  const requests = anyRequest.map((request) => ({
    ...request,
    prompt: String(request.prompt).padEnd(28, '~'),
    ignoreEos: true,
    window: false,
  }));
  await expectAloneUnderLoad(alone, crowded, requests, 10);
});

test('a generation that is preempted after every chunk gives the same result, on the scripted backend', async () => {
  await expectSameWhenPreempted(await scripted(), await scripted({ cacheBytes: 20 * 16 }), 60);
});

test('a generation that is preempted after every chunk gives the same result, on the CPU', async () => {
  await using alone = await cpu().load(fixture('tiny/qwen3'));
  await using crowded = await cpu().load(fixture('tiny/qwen3'), { scheduler: { cacheBytes: 3 * 14_336 } });
  await expectSameWhenPreempted(alone, crowded, 20);
});

describe('on real weights', () => {
  needsRealModels();

  test('any drafter gives the tokens of the plain loop', async () => {
    const backend = cpu();
    await using model = await backend.load(SMOLLM2, { quantize: 'q8_0' });
    await using small = await backend.load(SMOLLM2, { quantize: 'q4_0' });
    const prompt = 'Count on: one apple, two apples, three apples, four apples,';
    const requests = anyRequest.map((request) => ({
      ...request,
      prompt,
      stop: ['seven'],
      bannedPhrases: request.bannedPhrases && ['six ap'],
    }));
    await expectPlainTokens(model, small, requests, 20);
  });

  test('a five-turn chat on a session equals the same chat from scratch', async () => {
    await using model = await cpu().load(SMOLLM2, { quantize: 'q8_0' });
    using session = createSession(model, { sharePrefix: false });
    const messages: { role: string; content: string }[] = [];
    const sampler = createSampler({ temperature: 0.7, topP: 0.9, seed: 5 });
    for (const content of ['Hello!', 'Name a fruit.', 'What colour is it?', 'And another?', 'Thank you.']) {
      messages.push({ role: 'user', content });
      const before = session.tokens.length;
      const result = await generate(session, { messages, sampler, maxTokens: 16, logprobs: 1 });
      expect(outcome(result)).toEqual(
        outcome(await generate(model, { messages, sampler, maxTokens: 16, logprobs: 1, sharePrefix: false })),
      );
      expect(result.usage.reusedTokens).toBeGreaterThanOrEqual(before - 1);
      messages.push({ role: 'assistant', content: result.text });
    }
  });
});
