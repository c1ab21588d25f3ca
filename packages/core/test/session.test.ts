import { createSession, generate, restoreSession, stream, type Session } from '@tokenstep/core';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { anyRequest, babble, outcome, type Options } from '../../../test/support/requests';
import { SAVED_FORMS } from '../../../test/support/saved-forms';
import { readFixture } from '../../../test/support/sources';

const load = (options?: ScriptedOptions) => scriptedBackend({ script: babble, ...options }).load('any');
// With no prefix cache, whatever is reused is the session's doing.
const start = async (options?: ScriptedOptions) => createSession(await load(options), { sharePrefix: false });

test('a new turn or an edit costs only the difference, and the last token is not lost', async () => {
  let rows = 0;
  const session = await start({ script: reply('Yes'), onBatch: ([chunk]) => void (rows += chunk.tokens.length) });
  const prefill = async (prompt: string) => {
    rows = 0;
    const { usage } = await generate(session, { prompt, maxTokens: 2 });
    return [usage.reusedTokens, rows - 1];
  };
  expect(await prefill('one assistant: ')).toEqual([0, 15]);
  expect(session.model.tokenizer.decode(session.tokens)).toBe('one assistant: Ye');
  expect(await prefill('one assistant: Ye two assistant: ')).toEqual([16, 17]);
  expect(await prefill('one assistant: Ye 2 assistant: ')).toEqual([18, 13]);
  expect(await prefill('one assistant: Ye 2 assistant: ')).toEqual([30, 1]);
});

const boom = new Error('injected');

/** Each fails a generation at its `point`-th chance to. */
const FAILURES: Record<
  string,
  (session: Session, request: Options, due: () => boolean, onBatch: { run?: () => void }) => Promise<unknown>
> = {
  'a backend error'(session, request, due, onBatch) {
    onBatch.run = () => {
      if (due()) throw boom;
    };
    return generate(session, request);
  },
  'an abort in a batch'(session, request, due, onBatch) {
    const controller = new AbortController();
    onBatch.run = () => due() && controller.abort(boom);
    return generate(session, { ...request, signal: controller.signal });
  },
  'a callback that throws': (session, request, due) =>
    generate(session, { ...request, onChunk: async () => (due() ? Promise.reject(boom) : undefined) }),
  'a predicate that throws': (session, request, due) =>
    generate(session, { ...request, stopWhen: () => due() && raise() }),
  'a sampler that throws': (session, { sampler = createSampler({ temperature: 0 }), ...request }, due) =>
    generate(session, {
      ...request,
      sampler: { ...sampler, top: undefined, sample: (...all) => (due() ? raise() : sampler.sample(...all)) },
    }),
  async 'a consumer that breaks out'(session, request, due) {
    for await (const { result } of stream(session, request)) if (!result && due()) raise();
  },
  async 'a consumer that aborts and never returns'(session, request, due) {
    const controller = new AbortController();
    const chunks = stream(session, { ...request, signal: controller.signal });
    while (!('result' in (await chunks.next()).value)) {
      if (!due()) continue;
      controller.abort();
      raise();
    }
  },
};

function raise(): never {
  throw boom;
}

test.each(Object.keys(FAILURES))(
  'after %s at any point, the next generation equals an undisturbed one',
  async (kind) => {
    let injected = 0;
    const property = fc.asyncProperty(anyRequest, fc.constantFrom(0, 0.5, 1), async (first, sharedShare) => {
      const onBatch: { run?: () => void } = {};
      const [calm, session] = [await start(), await start({ batchRows: 5, onBatch: () => onBatch.run?.() })];
      for (const each of [calm, session]) await generate(each, first);
      const second = {
        ...first,
        prompt: [...calm.tokens.slice(0, sharedShare * calm.tokens.length), ...Array(9).fill(99)],
        maxTokens: 10,
      };
      const [before, pages] = [session.save(), session.model.cacheUsage().pages];
      const expected = await generate(calm, second);

      for (let point = 0; ; point++) {
        let chances = 0;
        const failed = await FAILURES[kind](session, second, () => chances++ === point, onBatch).then(
          () => false,
          (error) => error === boom || error.cause === boom || raise(),
        );
        onBatch.run = undefined;
        if (!failed) break;
        injected++;
        expect([session.save(), session.model.cacheUsage().pages]).toEqual([before, pages]);
      }
      expect(session.save()).toEqual(calm.save());
      expect(session.tokens.slice(-1)).toEqual([...second.prompt, ...expected.tokens].slice(-1));
      expect(await generate(session, { ...second, prompt: undefined })).toEqual(
        await generate(calm, { ...second, prompt: undefined }),
      );
    });
    await fc.assert(property, { numRuns: 25 });
    expect(injected).toBeGreaterThan(100);
  },
);

test('keepPartial keeps what came before an abort or a break', async () => {
  const session = await start({ script: reply('abcdef', '>') });
  const text = () => session.model.tokenizer.decode(session.tokens);
  const controller = new AbortController();
  const onChunk = ({ text: piece }: { text: string }) => void (piece === 'c' && controller.abort());
  const result = await generate(session, { prompt: '>', keepPartial: true, signal: controller.signal, onChunk });
  expect([result.finishReason, result.text, text()]).toEqual(['aborted', 'abc', '>abc']);
  for await (const chunk of stream(session, { keepPartial: true })) if (chunk.text === 'e') break;
  expect(text()).toBe('>abcde');
});

test('a session takes one generation at a time, and none once disposed', async () => {
  const session = await start();
  const paused = stream(session, { prompt: 'a', ignoreEos: true });
  await paused.next();
  await expectError(generate(session, { prompt: 'a' }), 'SESSION_BUSY');
  session.dispose();
  await expectError(paused.next(), 'DISPOSED');
  await expectError(generate(session, { prompt: 'a' }), 'DISPOSED');
  expect(session.model.cacheUsage().pages).toBe(0);
});

test('a saved session goes on the same with another copy of the model', async () => {
  const property = fc.asyncProperty(anyRequest, async (request) => {
    const session = await start();
    await generate(session, request);
    const restored = restoreSession(await load(), JSON.stringify(session.save()));
    const more = { ...request, prompt: undefined };
    expect(outcome(await generate(restored, more))).toEqual(outcome(await generate(session, more)));
    expect(restored.save()).toEqual(session.save());
  });
  await fc.assert(property);
});

test("a sampler's state carries over turns, unless the sampler changes", async () => {
  const session = await start();
  const counter = (initialState: number) => ({
    initialState,
    sample: (_: unknown, __: unknown, { state = 0 } = {}) => state,
    advance: (state: number) => state + 1,
  });
  const say = async (first: number) =>
    (await generate(session, { prompt: 'a', maxTokens: 2, sampler: counter(first) })).text;
  expect([await say(65), await say(65), await say(97)]).toEqual(['AB', 'CD', 'ab']);
});

test('version 1 opens, and what is foreign or damaged is refused', async () => {
  const model = await load();
  const saved = readFixture('stored/session-1.json');
  expect(restoreSession(model, saved).save()).toEqual(saved);
  expect(restoreSession(model, `\ufeff${JSON.stringify(saved)}\r\n`).tokens).toEqual([104, 105]);
  for (const save of Object.values(SAVED_FORMS))
    expect(restoreSession(model, save(JSON.stringify(saved, null, 2))).save()).toEqual(saved);
  const misread = String(SAVED_FORMS['UTF-16LE'](JSON.stringify(saved)));
  await expectError(() => restoreSession(model, misread), 'INVALID_SESSION', 'UTF-16');
  await expectError(() => restoreSession(model, { ...saved, fingerprint: 'other' }), 'MODEL_MISMATCH', 'other');
  await expectError(() => restoreSession(model, { ...saved, version: 2 }), 'INVALID_SESSION', 'version 2');
  for (const damaged of [
    '{"format":',
    'null',
    '[]',
    { ...saved, tokens: [999] },
    { ...saved, tokens: 'hi' },
    { ...saved, tokens: { length: 0 } },
    { ...saved, version: { toString: 1 } },
    { ...saved, sampler: 3 },
    { ...saved, sampler: { initial: 10, current: 'a' } },
    { ...saved, sampler: { initial: [], current: JSON.parse('['.repeat(255) + ']'.repeat(255)) } },
  ]) {
    await expectError(() => restoreSession(model, damaged), 'INVALID_SESSION');
  }
});
