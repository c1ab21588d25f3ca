import { generate, score, TokenstepError } from '@tokenstep/core';
import { reply, scriptedBackend } from '@tokenstep/core/testing';
import { createHandler } from '@tokenstep/server';
import { describe, expect, test } from 'vitest';
import { jsonParts, LazyArray } from '../src/response/json-parts';
import { ask, collect, PATIENTLY, post, queueOf, servingScript, streamChat, user } from './serving';

describe('the prefix cache', () => {
  const body = { ...ask, messages: user('A secret that is longer than a page.'), max_tokens: 1 };

  /** Whether each request, in turn, found the prompt in the cache. */
  async function hits(options: Parameters<typeof servingScript>[1], ...credentials: Record<string, string>[]) {
    const { handler } = await servingScript({}, options);
    const found = [];
    for (const credential of credentials) {
      const response = await handler(post(body, { headers: { 'content-type': 'application/json', ...credential } }));
      const { usage } = (await response.json()) as { usage: { prompt_tokens_details: { cached_tokens: number } } };
      found.push(usage.prompt_tokens_details.cached_tokens > 0);
    }
    return found;
  }
  const [ann, bob, keyed] = [{ authorization: 'Bearer ann' }, { authorization: 'Bearer bob' }, { 'x-api-key': 'ann' }];

  test('has a part for each credential', async () => {
    expect(await hits({}, ann, bob, keyed, {})).toEqual([false, false, false, false]);
    expect(await hits({}, ann, ann, keyed, keyed, {}, {})).toEqual([false, true, false, true, false, true]);
  });

  test('is shared if the operator says so', async () => {
    expect(await hits({ shareCache: true }, ann, bob)).toEqual([false, true]);
    expect(await hits({ configure: () => ({ cacheKey: 'team' }) }, ann, bob)).toEqual([false, true]);
  });

  test('does not show what the host program generated', async () => {
    const { model, client } = await servingScript();
    await generate(model, { messages: body.messages, maxTokens: 1 });
    expect((await client.chat.completions.create(body)).usage?.prompt_tokens_details?.cached_tokens).toBe(0);
  });
});

describe('an answer of many parts', () => {
  const long = { ...ask, n: 2, max_tokens: 300, seed: 1, logprobs: true, top_logprobs: 20 };

  test('has the log-probabilities that its stream has', async () => {
    const { client } = await servingScript();
    const { choices } = await client.chat.completions.create(long);
    const streamed = (await collect(streamChat(client, long))).map((chunk) => chunk.choices[0]);
    for (const { index, logprobs } of choices) {
      expect(logprobs?.content).toHaveLength(300);
      expect(logprobs?.content).toEqual(
        streamed.filter((each) => each.index === index).flatMap((each) => each.logprobs?.content),
      );
    }
  });

  test.each([false, true])("echoes a prompt's scores (stream: %s)", async (stream) => {
    const { client, model } = await servingScript();
    const prompt = 'many words '.repeat(60);
    const answer = await client.completions.create({
      model: 'm',
      prompt,
      echo: true,
      logprobs: 20,
      max_tokens: 0,
      stream,
    });
    const [{ choices }] = 'choices' in answer ? [answer] : await collect(answer);
    const { logprobs } = await score(model, prompt);
    expect(choices[0].logprobs?.token_logprobs).toEqual([null, ...logprobs.map(({ logprob }) => logprob)]);
  });

  test('keeps its place in the queue until it is read, or has stalled', async () => {
    const { handler } = await servingScript({}, { limits: { maxStallMs: 2 ** 30 } });
    const response = await handler(post(long));
    expect(await queueOf(handler)).toBe(2);
    await response.json();
    expect(await queueOf(handler)).toBe(0);

    const impatient = await servingScript({}, { limits: { maxStallMs: 1 } });
    const unread = await impatient.handler(post(long));
    await expect.poll(() => queueOf(impatient.handler), PATIENTLY).toBe(0);
    await expect(unread.text()).rejects.toThrow('not read');
  });

  test('is the text that JSON.stringify gives', async () => {
    const items = Array.from({ length: 20_000 }, (_, index) => ({ index, text: '"\n😀' }));
    const valueWith = (list: (items: object[]) => unknown) => ({
      'a"key': [{ absent: undefined, items: list(items), none: null }, 1],
      empty: list([]),
    });
    const parts = jsonParts(valueWith((each) => new LazyArray(each.length, (index) => each[index])));
    const texts = [];
    for (let isDone = false; !isDone;) {
      const { done = false, value } = await parts.next();
      texts.push(value);
      isDone = done;
    }
    expect(texts.length).toBeGreaterThan(5);
    expect(texts.join('')).toBe(JSON.stringify(valueWith((each) => each)));
  });
});

test('text_offset counts code points', async () => {
  const { client } = await servingScript({ script: reply('😀b', '>') });
  const request = { model: 'm', prompt: '😀a>', echo: true, logprobs: 0, temperature: 0 };
  const { choices } = await client.completions.create(request);
  expect(choices[0]).toMatchObject({ text: '😀a>😀b', logprobs: { text_offset: [0, 0, 0, 0, 1, 2, 3, 3, 3, 3, 4] } });
});

test.each([
  ['OUT_OF_MEMORY', 'A page could not be allocated.'],
  ['BACKEND_UNAVAILABLE', 'The stage at 10.0.0.7:50051 does not answer.'],
] as const)('%s is a 503, whose cause is reported and kept from the client', async (code, cause) => {
  const failure = new TokenstepError(code, cause);
  const model = await scriptedBackend({ onBatch: () => Promise.reject(failure) }).load('any');
  const errors: unknown[] = [];
  const response = await createHandler({ models: { m: model }, onError: (error) => errors.push(error) })(post(ask));
  expect([response.status, errors]).toEqual([503, [failure]]);
  expect(await response.text()).not.toContain(cause);
});
