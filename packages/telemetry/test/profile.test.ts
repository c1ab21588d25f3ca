import { createSession, generate, generateMany, stream, streamMany, type GenerateOptions } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { createTelemetry, createTrace, formatProfile, type Observer } from '@tokenstep/telemetry';
import type { Spread, TracedGeneration } from '@tokenstep/telemetry';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { anyRequest, babble } from '../../../test/support/requests';
import { SpreadSketch } from '../src/recording/spread';
import { phasesOf, rig } from './rig';

/** 19 tokens: two batches that only fill the cache, and a third of 3 rows. */
const prompt = 'What would you say?';

describe('a generation that succeeds', () => {
  test('has every count', async () => {
    const { model, tick, sampler, profiles, telemetry } = await rig({ requestId: 'r1', sessionId: 's1' });
    const options = { prompt, sampler, telemetry, maxTokens: 9, signals: true };
    const hooks = [{ beforePrompt: () => tick(4), onToken: () => Promise.resolve().then(() => tick(0.5)) }];
    for await (const _ of stream(createSession(model), { ...options, hooks, onChunk: () => tick(5) }))
      tick(_.text ? 20 : 0);

    const [profile] = profiles;
    expect(phasesOf(profile)).toEqual({
      tokenize: '3 ms, 1/1 calls, 19/19 tokens',
      fork: '0 ms, 1/1 calls, 0/0 tokens',
      hooks: '7 ms, 7/7 calls, 6/6 tokens',
      prefix: '0 ms, 1/1 calls, 0/0 tokens',
      queue: '0 ms, 8/8 calls, 0/0 tokens',
      prefillState: '20 ms, 2/2 calls, 16/16 tokens',
      prefillLogits: '10 ms, 1/1 calls, 3/3 tokens',
      sample: '6 ms, 6/6 calls, 6/6 tokens',
      signals: '0 ms, 6/6 calls, 6/6 tokens',
      detokenize: '1.25 ms, 5/5 calls, 5/5 tokens',
      caller: '130 ms, 11/11 calls, 0/0 tokens',
      decode: '50 ms, 5/5 calls, 5/5 tokens',
      commit: '0 ms, 1/1 calls, 0/0 tokens',
    });
    const gap = 0.25 + 5 + 20 + 10 + 1 + 0.5;
    expect({ ...profile, phases: undefined }).toEqual({
      generation: {
        requestId: 'r1',
        sessionId: 's1',
        modelName: 'scripted',
        fingerprint: 'scripted',
        isChat: false,
        completion: 0,
        maxTokens: 9,
        startedAt: 1000,
      },
      succeeded: true,
      finishReason: 'stop',
      seed: 7,
      totalMs: 227.25,
      otherMs: 0,
      waitMs: 0,
      holdMs: 80,
      timeToFirstTokenMs: 3 + 4 + 30 + 1 + 0.5,
      interTokenMs: { count: 4, min: gap, mean: gap, p50: gap, p90: gap, p99: gap, max: gap },
      promptTokens: 19,
      reusedTokens: 0,
      emittedTokens: 5,
      committedTokens: 5,
      injectedTokens: 0,
      sessionTokens: { before: 0, after: 24 },
    });
  });

  test('leaves out the phases that it has no need of', async () => {
    const { model, profiles, telemetry } = await rig();
    await generate(model, { prompt: '?', maxTokens: 1, telemetry });
    expect(Object.keys(profiles[0].phases).join()).toBe('tokenize,prefix,queue,prefillLogits,sample,detokenize');
  });

  test('counts what a session reuses', async () => {
    const { model, profiles, telemetry } = await rig();
    const session = createSession(model);
    await generate(session, { prompt });
    await generate(session, { prompt: `${prompt}hello And?`, maxTokens: 2, telemetry });
    expect(profiles[0]).toMatchObject({ promptTokens: 29, reusedTokens: 24, sessionTokens: { before: 24, after: 31 } });
    expect(phasesOf(profiles[0])).toMatchObject({
      prefix: '0 ms, 1/1 calls, 24/24 tokens',
      prefillLogits: '10 ms, 1/1 calls, 5/5 tokens',
    });
  });

  test('tells drafting and verifying from decoding, and gives each token its verdict', async () => {
    const { model, drafter, profiles, trace, telemetry } = await rig();
    await generate(model, { prompt: 'a?', drafter: drafter('elx'), draftLength: { max: 4 }, telemetry });
    expect(phasesOf(profiles[0])).toMatchObject({
      draft: '6 ms, 3/3 calls, 3/3 tokens',
      verify: '10 ms, 1/1 calls, 4/4 tokens',
      decode: '20 ms, 2/2 calls, 2/2 tokens',
    });
    expect(profiles[0]).toMatchObject({
      generation: { speculation: { drafter: 'listed', policy: 'fixed', minLength: 1, maxLength: 4 } },
      speculation: { drafted: 3, accepted: 2, rejected: 1 },
    });
    expect(
      trace.generations[0].tokens.map((each) => [each.index, each.origin, each.batchRows, each.computeMs]),
    ).toEqual([
      [0, 'plain', 2, 10],
      [1, 'draft', 4, 10],
      [2, 'draft', 4, 10],
      [3, 'correction', 4, 10],
      [4, 'plain', 1, 10],
    ]);
  });

  test('counts a greedy chunk as one call', async () => {
    const { model, profiles, telemetry } = await rig();
    await generate(model, { prompt: 'a?', greedyChunk: 8, telemetry });
    expect(phasesOf(profiles[0]).decode).toBe('10 ms, 1/1 calls, 5/5 tokens');
  });

  test("counts the batches of others as its wait, as the model's counters do", async () => {
    const { model, profiles, trace, telemetry } = await rig();
    const ahead = generate(model, { prompt: 'x'.repeat(16), maxTokens: 1, priority: 1, onChunk: () => undefined });
    await Promise.all([ahead, generate(model, { prompt: 'And what?', maxTokens: 1, telemetry })]);
    const { waitMs, holdMs } = profiles[0];
    expect(waitMs).toBeGreaterThanOrEqual(10);
    expect(trace.generations[0].tokens[0]).toMatchObject({ waitMs, computeMs: holdMs });
    expect(waitMs).toBe(model.counters().wait.worstMs);
  });

  test('does not count resumed tokens as emitted', async () => {
    const { model, profiles, trace, telemetry } = await rig();
    await generate(model, { prompt, resume: model.tokenizer.encode('hel'), telemetry });
    expect(profiles[0].emittedTokens).toBe(2);
    expect(trace.generations[0].tokens.map(({ index }) => index)).toEqual([3, 4]);
  });

  test('has a profile for each completion, with the shared prompt in the first', async () => {
    const { model, profiles, telemetry } = await rig();
    await generateMany(model, { prompt, n: 2, maxTokens: 2, telemetry });
    expect(profiles.map(({ generation, emittedTokens }) => [generation.completion, emittedTokens])).toEqual([
      [0, 2],
      [1, 2],
    ]);
    const [first, second] = profiles.map(phasesOf);
    expect([first.prefillState, second.prefillState]).toEqual(['30 ms, 3/3 calls, 18/18 tokens', undefined]);
    expect(second).toMatchObject({ prefix: '30 ms, 2/2 calls, 18/18 tokens', prefillLogits: first.prefillLogits });
  });
});

describe('a generation that fails', () => {
  const boom = () => {
    throw new RangeError('secret');
  };

  test('in a batch has done an unknown part of it, and rolls its session back', async () => {
    const { model, failing, profiles, telemetry } = await rig();
    failing.add(2);
    await expectError(generate(createSession(model), { prompt, telemetry }), 'BACKEND_FAILED');
    expect(phasesOf(profiles[0])).toEqual({
      tokenize: '3 ms, 1/1 calls, 19/19 tokens',
      fork: '0 ms, 1/1 calls, 0/0 tokens',
      prefix: '0 ms, 1/1 calls, 0/0 tokens',
      queue: '0 ms, 2/2 calls, 0/0 tokens',
      prefillState: '20 ms, 1/2 calls, 8+/16 tokens',
      rollback: '0 ms, 1/1 calls, 0/0 tokens',
    });
    expect(formatProfile(profiles[0])).toBe(`phase            ms   share   calls    tokens
tokenize       3.00   13.0%       1        19
fork           0.00    0.0%       1
prefix         0.00    0.0%       1
queue          0.00    0.0%       2
prefillState  20.00   87.0%  1 of 2  8+ of 16
rollback       0.00    0.0%       1
other          0.00    0.0%
total         23.00  100.0%

finish: error (BACKEND_FAILED)
tokens: 19 prompt, 0 reused, 0 emitted, 0 committed
engine: waited 0.00 ms, held 20.00 ms
session: 0 tokens before, 0 after`);
  });

  test('while decoding has emitted tokens, and committed none', async () => {
    const { model, failing, profiles, telemetry } = await rig();
    failing.add(6);
    await expectError(generate(model, { prompt, telemetry }), 'BACKEND_FAILED');
    expect(profiles).toMatchObject([{ succeeded: false, finishReason: 'error', emittedTokens: 3, committedTokens: 0 }]);
    expect(phasesOf(profiles[0]).decode).toBe('30 ms, 2/3 calls, 2+/3 tokens');
  });

  test.each<[string, GenerateOptions, string]>([
    ['sample', { sampler: { sample: boom } }, '0 ms, 0/1 calls, 0+/1 tokens'],
    ['hooks', { hooks: [{ afterPrefill: async () => boom() }] }, '0 ms, 0/1 calls, 0+/1 tokens'],
    ['caller', { onChunk: boom }, '0 ms, 0/1 calls, 0/0 tokens'],
    ['caller', { stopWhen: boom }, '0 ms, 0/1 calls, 0/0 tokens'],
  ])('in %s says so', async (phase, options, expected) => {
    const { model, profiles, telemetry } = await rig();
    await expect(generate(model, { prompt, telemetry, ...options })).rejects.toThrow('secret');
    expect(profiles).toMatchObject([{ succeeded: false, errorType: 'RangeError' }]);
    expect(phasesOf(profiles[0])[phase]).toBe(expected);
  });

  test('before it has a prompt still has a profile', async () => {
    const { model, profiles, telemetry } = await rig();
    await expectError(generate(model, { prompt: '', telemetry }), 'EMPTY_INPUT');
    await expectError(generateMany(model, { prompt: '', n: 2, telemetry }), 'EMPTY_INPUT');
    expect(profiles.map(({ errorType }) => errorType)).toEqual(['EMPTY_INPUT', 'EMPTY_INPUT', 'EMPTY_INPUT']);
    expect(phasesOf(profiles[0])).toEqual({ tokenize: '3 ms, 0/1 calls, 0+/0 tokens' });
  });

  test('only in its drafter succeeds', async () => {
    const { model, profiles, telemetry } = await rig();
    await generate(model, { prompt, telemetry, drafter: { draft: boom }, draftLength: 2 });
    expect(profiles).toMatchObject([{ succeeded: true, speculation: { errorType: 'RangeError' } }]);
    expect(phasesOf(profiles[0]).draft).toBe('0 ms, 0/1 calls, 0+/0 tokens');
  });
});

describe('a generation that is aborted', () => {
  test.each([false, true])('between two batches has waited in vain (keepPartial: %s)', async (keepPartial) => {
    const controller = new AbortController();
    const { model, profiles, telemetry } = await rig({ onBatch: () => controller.abort() });
    await generate(model, { prompt, telemetry, keepPartial, signal: controller.signal }).catch(() => undefined);
    const errorType = keepPartial ? undefined : 'AbortError';
    expect(profiles).toMatchObject([{ finishReason: 'aborted', succeeded: keepPartial, errorType }]);
    expect(phasesOf(profiles[0])).toMatchObject({
      queue: '0 ms, 1/2 calls, 0/0 tokens',
      prefillState: '10 ms, 1/1 calls, 8/8 tokens',
    });
  });

  test.each([false, true])('by a break commits only with keepPartial (%s)', async (keepPartial) => {
    const { model, profiles, telemetry } = await rig();
    for await (const { text } of stream(createSession(model), { prompt, telemetry, keepPartial }))
      if (text === 'e') break;
    const [committedTokens, after] = keepPartial ? [2, 21] : [0, 0];
    expect(profiles).toMatchObject([
      { finishReason: 'aborted', emittedTokens: 2, committedTokens, sessionTokens: { after } },
    ]);
    expect(['commit' in profiles[0].phases, 'rollback' in profiles[0].phases]).toEqual([keepPartial, !keepPartial]);
  });

  test('by a reader that never comes back is reported at once, and once only', async () => {
    const { model, tick, profiles, telemetry } = await rig();
    const controller = new AbortController();
    const chunks = stream(model, { prompt, telemetry, signal: controller.signal });
    await chunks.next();
    tick(50);
    controller.abort();
    expect(phasesOf(profiles[0]).caller).toBe('50 ms, 0/1 calls, 0/0 tokens');
    const reported = structuredClone(profiles);
    tick(50);
    await expect(chunks.next()).rejects.toThrow('aborted');
    expect(profiles).toEqual(reported);
  });

  test('among several has a profile for each', async () => {
    const { model, profiles, telemetry } = await rig();
    for await (const { completion } of streamMany(model, { prompt, n: 3, telemetry })) if (completion === 1) break;
    expect(profiles.map(({ finishReason }) => finishReason)).toEqual(['aborted', 'aborted', 'aborted']);
  });
});

describe('observers', () => {
  test('change nothing, and their slices neither overlap nor miss any time', async () => {
    const model = await scriptedBackend({ script: babble }).load('any');
    const property = fc.asyncProperty(anyRequest, async (request) => {
      let now = 0;
      const trace = createTrace();
      const options = { ...request, sharePrefix: false };
      const telemetry = createTelemetry({ observers: [trace], clock: () => now++ });
      const result = await generate(model, { ...options, telemetry });
      expect(result).toEqual(await generate(model, options));
      const { slices, tokens, profile } = trace.generations[0] as Required<TracedGeneration>;
      expect(slices.every(({ startMs }, index) => startMs >= (slices[index - 1]?.endMs ?? 0))).toBe(true);
      const inSlices = slices.reduce((ms, { startMs, endMs }) => ms + endMs - startMs, 0);
      expect(Object.values(profile.phases).reduce((ms, phase) => ms + phase.ms, 0)).toBeCloseTo(inSlices);
      expect(inSlices + profile.otherMs).toBeCloseTo(profile.totalMs);
      expect([tokens.length, profile.emittedTokens]).toEqual([result.tokens.length, result.tokens.length]);
    });
    await fc.assert(property, { numRuns: 60 });
  });

  test('that throw, reject or scribble harm neither the generation nor each other', async () => {
    const errors: unknown[] = [];
    const throwing: Observer = { onStart: fail, onPhase: fail, onToken: fail, onProfile: async () => fail() };
    const scribbling: Observer = { onToken: ({ signals }) => Object.assign(signals?.window ?? {}, { repeats: 99 }) };
    const onError = (error: unknown) => (errors.push(error), fail());
    const { model, trace, profiles, telemetry } = await rig({ observers: [throwing, scribbling], onError });
    const { text, signals } = await generate(model, { prompt, telemetry, signals: true });
    expect([text, signals?.[4].window.repeats, profiles.length]).toEqual(['hello', 1, 1]);
    expect(errors).toHaveLength(1 + trace.generations[0].slices.length + 5 + 1);
    function fail(): never {
      throw new Error('observer');
    }
  });

  test.each([false, true])(
    'see text, tokens and error messages only with includeContent (%s)',
    async (includeContent) => {
      const { model, trace, telemetry } = await rig({ includeContent });
      const drafter = { draft: () => Promise.reject(new Error('drafted')) };
      const onChunk = ({ result }: { result?: unknown }) => (result ? Promise.reject(new Error('secret')) : undefined);
      const options = { prompt, telemetry, signals: true, logprobs: 3, stop: 'lo', drafter, draftLength: 1, onChunk };
      await expect(generate(model, options)).rejects.toThrow('secret');
      const records = JSON.stringify(trace.generations, (_, value) => (value instanceof Error ? value.message : value));
      const leaks = [prompt, 'hello', 'secret', '"token":', '"text":', ':104,'].map((part) => records.includes(part));
      expect(leaks).toEqual(leaks.map(() => includeContent));
      expect(records).not.toMatch(/"lo"|:"drafted"/);
    },
  );

  test('in the wrong place or shape are refused by name', async () => {
    const { model } = await rig();
    await expectError(
      generate(model, { prompt, observers: [] } as GenerateOptions),
      'INVALID_ARGUMENT',
      /createTelemetry/,
    );
    await expectError(generate(model, { prompt, telemetry: createTrace() as never }), 'INVALID_ARGUMENT', /^telemetry/);
    await expectError(() => createTelemetry({ observers: [{}] }), 'INVALID_ARGUMENT', /^observers\[0\]/);
    await expectError(() => createTelemetry({} as never), 'INVALID_ARGUMENT', /^observers must be an array/);
  });
});

describe('a loop of your own', () => {
  test('gets its steps, those of forks, and nested phases without overlap', async () => {
    const { model, tick, profiles, telemetry } = await rig();
    const recorder = telemetry.start(model);
    using sequence = recorder.watch(model.createSequence());
    const rows: number[] = [];
    await sequence.step([1, 2, 3], { onBatch: (report) => rows.push(report.rows) });
    sequence.commit();
    tick(7);
    using fork = sequence.fork();
    await Promise.all([sequence.step([4]), fork.step([5])]);
    const token = recorder.time('caller', 0, () => (tick(1), recorder.time('sample', 1, () => (tick(2), 9))));
    recorder.token({ token });
    recorder.finish({ finishReason: 'length', prompt: sequence.tokens });
    expect(phasesOf(profiles[0])).toEqual({
      queue: '0 ms, 3/3 calls, 0/0 tokens',
      prefillLogits: '10 ms, 1/1 calls, 3/3 tokens',
      decode: '10 ms, 2/2 calls, 2/2 tokens',
      caller: '1 ms, 1/1 calls, 0/0 tokens',
      sample: '2 ms, 1/1 calls, 1/1 tokens',
    });
    expect(profiles[0]).toMatchObject({
      succeeded: true,
      totalMs: 30,
      otherMs: 7,
      promptTokens: 3,
      committedTokens: 1,
    });
    expect([rows, fork.tokens]).toEqual([[3], [1, 2, 3]]);
  });

  test('meets the errors and the capabilities of the sequence itself', async () => {
    const { model, telemetry } = await rig({ greedyChunks: false });
    const sequence = telemetry.start(model).watch(model.createSequence());
    expect([sequence.stepGreedy, sequence.forkHead]).toEqual([undefined, undefined]);
    const headed = await scriptedBackend({ head: () => 7 }).load('any', { mtp: true });
    expect(telemetry.start(headed).watch(headed.createSequence()).forkHead).toBeTypeOf('function');
    await expectError(sequence.step(undefined as never), 'INVALID_ARGUMENT');
    await expectError(sequence.step([999]), 'INVALID_TOKEN');
  });
});

test('a percentile is one of the durations, and at most 5% above the true one', () => {
  const durations = fc.array(fc.double({ min: 1e-3, max: 1e5, noNaN: true }), {
    minLength: 1,
    maxLength: 300,
    size: 'max',
  });
  const property = fc.property(durations, (all) => {
    const sketch = new SpreadSketch();
    for (const ms of all) sketch.add(ms);
    const sorted = all.toSorted((a, b) => a - b);
    const { min, p50, p90, p99, max } = sketch.spread as Spread;
    expect([min, max]).toEqual([sorted[0], sorted.at(-1)]);
    for (const [percent, value] of [
      [50, p50],
      [90, p90],
      [99, p99],
    ]) {
      const truth = sorted[Math.ceil((percent * all.length) / 100) - 1];
      expect([all.includes(value), value >= truth, value <= truth * 1.0501]).toEqual([true, true, true]);
    }
  });
  fc.assert(property);
});
