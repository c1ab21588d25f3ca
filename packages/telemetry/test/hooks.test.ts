import { createSession, generate, generateMany, stream } from '@tokenstep/core';
import type { Drafter, GenerateResult, Hook, TokenEvent } from '@tokenstep/core';
import type { Chunk } from '@tokenstep/core/authoring';
import { reply, scriptedBackend, type Script, type ScriptedOptions } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { onDrift, onUncertainStart, type DriftOptions } from '@tokenstep/telemetry';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { anyRequest, babble, collect, outcome, type Options } from '../../../test/support/requests';

const load = (script: Script, options?: ScriptedOptions) => scriptedBackend({ script, ...options }).load('any');
/** Says the next letter of the alphabet after whatever came last. */
const alphabet: Script = (history) => history[history.length - 1] + 1;
const [ascii, letter] = [
  (tokens: readonly number[]) => String.fromCharCode(...tokens),
  (event: TokenEvent) => ascii([event.signals.token]),
];

describe('a hook', () => {
  test('replaces a token with text that the model sees, and that is neither emitted nor counted', async () => {
    const session = createSession(await load(alphabet));
    const seen: string[] = [];
    const onToken = async (event: TokenEvent) => {
      seen.push(`${event.index} ${event.text}+${letter(event)}`);
      return letter(event) === 'd' ? { inject: 'XYm' } : undefined;
    };
    const { text, usage, finishReason } = await generate(session, { prompt: 'a', maxTokens: 4, hooks: [{ onToken }] });
    expect([text, ascii(session.tokens), finishReason]).toEqual(['bcno', 'abcXYmno', 'length']);
    expect(usage).toMatchObject({ promptTokens: 1, completionTokens: 4, injectedTokens: 3 });
    expect(seen).toEqual(['0 +b', '1 b+c', '2 bc+d', '2 bc+n', '3 bcn+o']);
  });

  test.each<[string, Hook, string, string]>([
    ['injects before the prompt', { beforePrompt: () => ({ inject: [109] }) }, 'no', 'amno'],
    ['injects after the prefill, once', { afterPrefill: () => ({ inject: 'm' }) }, 'no', 'amno'],
    ['injects nothing', { onToken: () => ({ inject: '' }) }, 'bc', 'abc'],
    ['stops after the prefill', { afterPrefill: () => ({ stop: true }) }, '', 'a'],
    ['stops later', { onToken: ({ index }) => ({ stop: index === 1 }) }, 'b', 'ab'],
  ])('%s', async (_, hook, text, context) => {
    const session = createSession(await load(alphabet));
    const result = await generate(session, { prompt: 'a', maxTokens: 2, hooks: [hook] });
    expect([result.text, ascii(session.tokens)]).toEqual([text, context]);
    expect(result.finishReason).toBe(text.length === 2 ? 'length' : 'stop');
  });

  test('that stops before the prompt costs no step', async () => {
    const chunks: Chunk[] = [];
    const model = await load(alphabet, { onBatch: (batch) => void chunks.push(...batch) });
    const options = { prompt: 'abc', hooks: [{ beforePrompt: () => ({ stop: true }) }] };
    const results = [await generate(model, options), ...(await generateMany(model, { ...options, n: 2 }))];
    expect([results.map(({ finishReason }) => finishReason), chunks]).toEqual([['stop', 'stop', 'stop'], []]);
  });

  test('may replace a stop token, and the first to act has the last word', async () => {
    const model = await load(reply('no', '?'));
    let [asked, spared] = [0, 0];
    const again: Hook = {
      onToken: ({ signals }) => (signals.token === 256 && asked++ === 0 ? { inject: '?' } : undefined),
    };
    const { text } = await generate(model, { prompt: '?', hooks: [again, { onToken: () => void spared++ }] });
    expect([text, spared]).toEqual(['nono', 5]);
  });

  test("takes room from the context, but does not count towards a sampler's minTokens", async () => {
    const hooks = (inject: string) => [{ afterPrefill: () => ({ inject }) }];
    const model = await load(alphabet, { contextLength: 6 });
    expect(await generate(model, { prompt: 'a', hooks: hooks('klm') })).toMatchObject({
      text: 'no',
      finishReason: 'length',
    });
    expect(await generate(model, { prompt: 'a', hooks: hooks('ijklm') })).toMatchObject({
      text: '',
      finishReason: 'length',
      usage: { injectedTokens: 0 },
    });
    const sampler = createSampler({ temperature: 0, minTokens: 3 });
    const { tokens } = await generate(await load(() => 256), { prompt: 'a', sampler, hooks: hooks('klm') });
    expect(tokens).toHaveLength(3);
  });

  test('that throws, misbehaves or outlasts an abort leaves the session as it was', async () => {
    const session = createSession(await load(alphabet));
    const attempt = (hook: unknown, more?: Options) =>
      generate(session, { prompt: 'a', hooks: [hook as Hook], ...more });
    await expect(attempt({ onToken: () => Promise.reject(new Error('mine')) })).rejects.toThrow('mine');
    await expectError(
      attempt({ onToken: () => ({ inject: 'a' }) }, { window: true }),
      'INVALID_ARGUMENT',
      /17 tokens in a row/,
    );
    await expectError(attempt({ onToken: () => 'stop' }), 'INVALID_ARGUMENT', /^The result of onToken/);
    await expectError(attempt({ onToken: () => ({ inject: [999] }) }), 'INVALID_TOKEN');
    await expectError(attempt({ ontoken: () => undefined }), 'INVALID_ARGUMENT', /^hooks\[0\]/);
    await expectError(attempt({}, { hooks: {} as never }), 'INVALID_ARGUMENT', /^hooks must be an array/);
    const controller = new AbortController();
    const stuck = { onToken: () => new Promise(() => controller.abort()) };
    await expect(attempt(stuck, { signal: controller.signal })).rejects.toThrow('aborted');
    expect([session.tokens, session.model.cacheUsage().pages]).toEqual([[], 0]);
  });

  test('must act as it did if the generation is resumed', async () => {
    const options = { prompt: 'a', maxTokens: 4, resume: [110], hooks: [{ onToken: () => undefined }] };
    await expectError(generate(await load(alphabet), options), 'INVALID_ARGUMENT', /^resume\[0\].*hooks/);
  });
});

describe('for any request', async () => {
  const model = await load(babble);
  const drafter: Drafter = { draft: ({ history }) => [97 + (history.length % 3), 98, 99] };

  /** Options whose hook acts on the signals, and the events that it sees. */
  function hooked(request: Options) {
    const events: TokenEvent[] = [];
    const drift = onDrift(
      ({ index, signals }) => (index > 30 ? { stop: true } : { inject: signals.isRepeat ? 'c' : 'abcab' }),
      { afterTokens: 2, everyTokens: 4, repeats: 1 },
    );
    const hooks = [{ onToken: (event: TokenEvent) => void events.push(event) }, drift];
    return { events, options: { ...request, signals: { window: 4, highEntropy: 1.3 }, hooks } };
  }

  async function run(request: Options) {
    const { events, options } = hooked(request);
    const result = await generate(model, options);
    return { ...outcome(result), signals: result.signals, events };
  }

  test('hooks see the same with a drafter, with greedy chunks, on a session and among several', async () => {
    let [injected, accepted] = [0, 0];
    const property = fc.asyncProperty(anyRequest, async (request) => {
      const plain = await run(request);
      expect(
        await run({
          ...request,
          drafter,
          draftLength: 3,
          onChunk: ({ result }) => void (accepted += result?.speculation?.accepted ?? 0),
        }),
      ).toEqual(plain);
      expect(await run({ ...request, greedyChunk: 5 })).toEqual(plain);
      using session = createSession(model);
      expect(plain).toMatchObject(outcome(await generate(session, hooked(request).options)));
      const { events, options } = hooked(request);
      const [first] = await generateMany(model, { ...options, n: 2 });
      expect({
        ...outcome(first),
        signals: first.signals,
        events: events.filter((each) => each.completion === 0),
      }).toEqual(plain);
      injected += plain.usage.injectedTokens ?? 0;
    });
    await fc.assert(property, { numRuns: 60 });
    expect([injected > 100, accepted > 20]).toEqual([true, true]);
  });

  test.each([true, false])('a resumed stream gives the rest, and the same signals (hooks: %s)', async (hasHooks) => {
    const property = fc.asyncProperty(anyRequest, fc.nat(12), async (request, cut) => {
      const options = hasHooks ? hooked(request).options : { ...request, signals: true };
      const chunks = await collect(stream(model, options));
      const received = chunks.slice(0, Math.min(cut, chunks.length - 1));
      const rest = await collect(stream(model, { ...options, resume: received.flatMap(({ tokens }) => tokens) }));
      const [whole, resumed] = [chunks, rest].map((each) => each.at(-1)?.result as GenerateResult);
      expect([...received, ...rest].map(({ text }) => text).join('')).toBe(whole.text);
      expect([outcome(resumed), resumed.signals]).toEqual([outcome(whole), whole.signals]);
    });
    await fc.assert(property, { numRuns: 60 });
  });

  test('a window holds only the tokens that were emitted', async () => {
    const property = fc.asyncProperty(anyRequest, async (request) => {
      const { tokens, signals = [] } = await run(request);
      expect(signals.map(({ token }) => token)).toEqual(tokens);
      const highest = signals.map((_, index) =>
        Math.max(
          ...signals
            .slice(0, index + 1)
            .slice(-4)
            .map(({ entropy }) => entropy),
        ),
      );
      expect(signals.map(({ window }) => window.maxEntropy)).toEqual(highest);
    });
    await fc.assert(property, { numRuns: 40 });
  });
});

describe('the triggers', () => {
  /** A row of `count` equal logits, of which `best` is `lead` higher. */
  const row = (count: number, best: number, lead: number) =>
    Array.from({ length: count }, (_, token) => (token === best ? lead : 0));

  test.each([
    [21, 0.04, {}, 1], // ln 21 = 3.04
    [20, 0.04, {}, 0], // ln 20 = 2.996
    [21, 0.06, {}, 0],
    [20, 0.06, { entropyAbove: 2, marginBelow: 0.1 }, 1],
  ])('a start among %i tokens with a lead of %d and %j is uncertain %i times', async (count, lead, options, times) => {
    let fired = 0;
    const hooks = [onUncertainStart(() => void fired++, options)];
    await generate(await load(() => row(count, 0, lead)), { prompt: 'a', maxTokens: 3, hooks });
    expect(fired).toBe(times);
  });

  /** Rows that never repeat a token. ln 60 = 4.09, which is high. */
  const unsureAt =
    (isUnsure: (index: number) => boolean): Script =>
    (history) =>
      row(60, history.length % 2, isUnsure(history.length - 1) ? 0.01 : 20);
  const repeatsAt =
    (...indices: number[]): Script =>
    (history) =>
      history[history.length - 1] + Number(!indices.includes(history.length - 1));

  test.each<[string, Script, DriftOptions, number[]]>([
    ['always unsure', unsureAt(() => true), {}, [12, 44, 76]],
    ['unsure from 20 to 31', unsureAt((index) => index >= 20 && index <= 31), {}, [31]],
    ['unsure from 20 to 30', unsureAt((index) => index >= 20 && index <= 30), {}, []],
    ['with three repeats in a window', repeatsAt(20, 25, 35), {}, [35]],
    ['with three repeats further apart', repeatsAt(20, 25, 36), {}, []],
    ['with other settings', repeatsAt(1, 2), { afterTokens: 5, everyTokens: 6, repeats: 2 }, [5, 11]],
    ['with a lower share', unsureAt((index) => index >= 20 && index < 24), { highEntropyShare: 0.25 }, [23]],
  ])('a text %s drifts where it should, in each of two completions', async (_, script, options, expected) => {
    const fired: number[][] = [[], []];
    const hooks = [onDrift(({ index, completion }) => void fired[completion].push(index), options)];
    await generateMany(await load(script), { prompt: 'a', maxTokens: 80, n: 2, hooks });
    expect(fired).toEqual([expected, expected]);
  });

  test('refuse bad settings by name', async () => {
    await expectError(
      () => onDrift(() => undefined, { highEntropyShare: 75 }),
      'INVALID_ARGUMENT',
      /^highEntropyShare/,
    );
    await expectError(() => onUncertainStart({} as never), 'INVALID_ARGUMENT', /a function/);
  });
});
