import { createTextStream, generate, stream, TokenstepError, type Sampler } from '@tokenstep/core';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';

const load = (options?: ScriptedOptions) => scriptedBackend(options).load('any');
const messages = [{ role: 'user', content: 'Hi' }];

test('a generation ends at a stop token, which it leaves out', async () => {
  const result = await generate(await load({ script: reply('Yes') }), { messages });
  expect(result).toMatchObject({ text: 'Yes', tokens: [89, 101, 115], finishReason: 'stop' });
  expect(result.usage).toMatchObject({ promptTokens: 20, completionTokens: 3 });
});

test.each([0, 1, 5])('maxTokens of %i ends it with no step to spare', async (maxTokens) => {
  const onBatch = vi.fn();
  const result = await generate(await load({ onBatch }), { prompt: 'a', maxTokens });
  expect([result.tokens.length, result.finishReason, onBatch.mock.calls.length]).toEqual([
    maxTokens,
    'length',
    maxTokens,
  ]);
});

test('a full context ends it, and a prompt that does not fit is an error with both sizes', async () => {
  const model = await load({ contextLength: 10 });
  expect(await generate(model, { prompt: 'abc' })).toMatchObject({
    finishReason: 'length',
    usage: { completionTokens: 7 },
  });
  await expectError(generate(model, { prompt: 'a'.repeat(11) }), 'CONTEXT_OVERFLOW', /11 tokens.* 10/);
});

test('greedy takes the lowest token on a tie, and refuses NaN and a fully masked row', async () => {
  const run = async (row: number[]) => generate(await load({ script: () => row }), { prompt: [1], maxTokens: 1 });
  expect((await run([1, 3, 3])).tokens).toEqual([1]);
  await expectError(run([1, NaN, 3]), 'INVALID_LOGITS', 'token 1 is NaN');
  await expectError(run([]), 'INVALID_LOGITS', 'Every logit');
});

test("a sampler sees the history and the prompt's length, and the loop carries its state", async () => {
  const seen: unknown[] = [];
  const sampler: Sampler<number> = {
    initialState: 65,
    sample: (_, history, context) => (seen.push([[...history], context?.promptLength]), context?.state ?? 0),
    advance: (state) => state + 1,
  };
  expect((await generate(await load(), { prompt: [1, 2], maxTokens: 2, sampler })).text).toBe('AB');
  expect(seen).toEqual([
    [[1, 2], 2],
    [[1, 2, 65], 2],
  ]);
});

test('bad requests are typed errors', async () => {
  const model = await load();
  await expectError(generate(model, { prompt: '' }), 'EMPTY_INPUT');
  await expectError(generate(model, { prompt: [] }), 'EMPTY_INPUT');
  await expectError(generate(model, {}), 'INVALID_ARGUMENT', 'exactly one');
  await expectError(generate(model, { prompt: 'a', messages }), 'INVALID_ARGUMENT', 'exactly one');
  await expectError(generate(model, { prompt: [999] }), 'INVALID_TOKEN');
  await expectError(generate(model, { prompt: 'a', ...{ temperature: 1 } }), 'INVALID_ARGUMENT', 'createSampler');
  await expectError(generate(model, { prompt: 'a', ...{ n: 2 } }), 'INVALID_ARGUMENT', 'generateMany');
  await expectError(generate(model, { prompt: 'a', maxTokens: -1 }), 'INVALID_ARGUMENT', /maxTokens.* -1/);
  await expectError(generate(model, { prompt: 'a', sampler: { sample: () => 999 } }), 'INVALID_TOKEN');
  expect(model.cacheUsage().pages).toBe(0);
});

test('the stream never splits a character, and its chunks add up to the result', async () => {
  const chunks = [];
  for await (const chunk of stream(await load({ script: reply('\ufeffé🙂') }), { messages })) chunks.push(chunk);
  expect(chunks.map((chunk) => chunk.text).filter(Boolean)).toEqual(['\ufeff', 'é', '🙂']);
  expect(chunks.at(-1)?.result).toMatchObject({ text: '\ufeffé🙂', tokens: chunks.flatMap((chunk) => chunk.tokens) });
});

test('a text stream equals decoding all the bytes at once, even when they are not UTF-8', async () => {
  const { tokenizer } = await load();
  const property = fc.property(fc.array(fc.constantFrom(0x41, 0x80, 0x9f, 0xbb, 0xbf, 0xc3, 0xef, 0xf0)), (bytes) => {
    const text = createTextStream(tokenizer);
    expect(bytes.map((byte) => text.push(byte)).join('') + text.flush()).toBe(Buffer.from(bytes).toString());
  });
  fc.assert(property);
});

test('the stream computes only what is pulled, and frees its sequence on a break', async () => {
  const onBatch = vi.fn();
  const model = await load({ onBatch });
  for await (const chunk of stream(model, { prompt: 'abc' })) {
    await new Promise((resolve) => setTimeout(resolve, 20));
    expect([chunk.tokens.length, onBatch.mock.calls.length, model.cacheUsage().pages]).toEqual([1, 1, 1]);
    break;
  }
  expect(model.cacheUsage().pages).toBe(0);
});

test("an abort rejects with the signal's reason", async () => {
  const [model, controller] = [await load(), new AbortController()];
  const chunks = stream(model, { prompt: 'abc', signal: controller.signal });
  await chunks.next();
  controller.abort('why');
  await expect(chunks.next()).rejects.toBe('why');
  expect(model.cacheUsage().pages).toBe(0);
});

test('an error from another copy of the package is recognised', async () => {
  vi.resetModules();
  const copy = await import('@tokenstep/core');
  expect(copy.TokenstepError).not.toBe(TokenstepError);
  expect(new copy.TokenstepError('DISPOSED', 'gone')).toBeInstanceOf(TokenstepError);
  expect(new Error('gone')).not.toBeInstanceOf(TokenstepError);
});
