import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { cpu } from '@tokenstep/backend-cpu';
import { reply, scriptedBackend } from '@tokenstep/core/testing';
import { grammarUsage } from '@tokenstep/grammar';
import fc from 'fast-check';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { fixture } from '../../../test/support/sources';
import {
  ask,
  collect,
  gate,
  PATIENTLY,
  post,
  queueOf,
  replyOf,
  serving,
  servingScript,
  streamChat,
  tokensOf,
  user,
  type Chunk,
} from './serving';

describe('a client that leaves', () => {
  test.each([{}, { stream: true }, { n: 3 }, { n: 3, stream: true }])(
    'frees its sequence within a step: %o',
    async (body) => {
      const batches = gate();
      const onBatch = () => (batches.batches === 4 && batches.close(), batches.onBatch());
      let seen: AbortSignal | undefined;
      const { url, handler, model } = await servingScript(
        { onBatch },
        { configure: ({ request }) => void (seen = request.signal) },
      );
      const leaving = new AbortController();
      const init = {
        method: 'POST',
        headers: post(0).headers,
        body: JSON.stringify({ ...ask, ...body }),
        signal: leaving.signal,
      };
      const answer = fetch(`${url}/v1/chat/completions`, init).then((response) => response.text());
      await expect.poll(() => batches.batches, PATIENTLY).toBe(5);
      leaving.abort();
      await expect(answer).rejects.toThrow();
      await expect.poll(() => seen?.aborted, PATIENTLY).toBe(true);
      batches.open();
      await expect.poll(() => queueOf(handler), PATIENTLY).toBe(0);
      expect([batches.batches, model.cacheUsage().pages]).toEqual([5, 0]);
    },
  );

  test.each([1, 3])('frees a paused stream of %i choices, by its signal or by cancelling', async (n) => {
    const { handler, model } = await servingScript();
    const leaving = new AbortController();
    const body = { ...ask, n, stream: true };
    const [, cancelled] = await Promise.all([handler(post(body, { signal: leaving.signal })), handler(post(body))]);
    expect(await queueOf(handler)).toBe(2 * n);
    leaving.abort();
    await cancelled.body?.cancel();
    await handler.drain();
    expect(model.cacheUsage().pages).toBe(0);
  });
});

describe('a reader that stops', () => {
  test('is computed nothing, and holds nobody up', async () => {
    const batches = gate();
    const { handler, client } = await servingScript(batches);
    const { body } = await handler(post({ ...ask, stream: true }));
    await client.chat.completions.create({ ...ask, max_tokens: 20 });
    expect(batches.batches).toBe(1 + 20);
    await body?.cancel();
  });

  test('stops its generation through a socket too, and loses its place in time', async () => {
    const { client, handler, model } = await servingScript({}, { limits: { maxStallMs: 200 } });
    // 16 choices of 4000 tokens with their alternatives are 90 MB.
    const chunks = await streamChat(client, { n: 16, logprobs: true, top_logprobs: 20 });
    await expect.poll(() => queueOf(handler), PATIENTLY).toBe(0);
    expect(model.counters().rows).toBeLessThan(16 * 1000);
    await expect(collect(chunks)).rejects.toMatchObject({ code: 'stream_stalled' });
  });
});

test('a full queue gives 429 at once, until there is room', async () => {
  const batches = gate();
  const { client, handler } = await servingScript(batches, { limits: { maxQueue: 3 } });
  const send = (n: number) => client.chat.completions.create({ ...ask, n, max_tokens: 2 });
  batches.close();
  const first = Promise.resolve(send(2));
  await expect.poll(() => queueOf(handler), PATIENTLY).toBe(2);
  const refusal = await send(2).catch((error) => error);
  expect(refusal).toBeInstanceOf(OpenAI.RateLimitError);
  expect(refusal.headers.get('retry-after')).toBe('1');
  await expect(send(4)).rejects.toMatchObject({ status: 400 });
  batches.open();
  await first;
  expect((await send(3)).choices).toHaveLength(3);
});

test('a model is swapped under load, and each request keeps the one that it began on', async () => {
  const batches = gate();
  const { client, handler } = await servingScript({ ...batches, script: reply('old') });
  const text = async () => (await client.chat.completions.create(ask)).choices[0].message.content;
  batches.close();
  const underWay = Promise.all([text(), text()]);
  await expect.poll(() => queueOf(handler), PATIENTLY).toBe(2);
  let isFree = false;
  const swapped = handler
    .setModel('m', await scriptedBackend({ script: reply('new') }).load('any'))
    .then(() => (isFree = true));
  expect([await text(), isFree]).toEqual(['new', false]);
  batches.open();
  await swapped;
  expect(await underWay).toEqual(['old', 'old']);

  await handler.setModel('a/b c', await scriptedBackend().load('any'));
  await handler.removeModel('m');
  await expect(text()).rejects.toBeInstanceOf(OpenAI.NotFoundError);
  expect((await client.models.list()).data).toEqual([await client.models.retrieve('a/b c')]);
  await handler.removeModel('a/b c');
  await expect(text()).rejects.toMatchObject({ status: 503, code: 'no_model' });
});

test('closing refuses new requests, and finishes those under way', async () => {
  const batches = gate();
  const { client, server, url, handler } = await servingScript({ ...batches, script: reply('Whole.') });
  batches.close();
  const underWay = collect(streamChat(client, {}));
  await expect.poll(() => queueOf(handler), PATIENTLY).toBe(1);
  const closed = server.close();
  expect((await fetch(`${url}/health`)).status).toBe(503);
  await expect(client.chat.completions.create(ask)).rejects.toMatchObject({ status: 503, code: 'draining' });
  batches.open();
  expect(replyOf(await underWay)).toMatchObject({ text: 'Whole.', finish: 'stop' });
  await closed;
  await expect(fetch(`${url}/health`)).rejects.toThrow();
});

test('under 32 clients that leave at random, each finished answer is the one sent alone, and nothing is kept', async () => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const model = await cpu({ threads: 2 }).load(fixture('tiny/llama'), { scheduler: { cacheBytes: 1 << 18 } });
  const bodies: WeakRef<object>[] = [];
  const { client, handler } = await serving(model, { configure: ({ body }) => void bodies.push(new WeakRef(body)) });
  const visit = fc.record({
    body: fc.record({
      messages: fc.lorem({ maxCount: 12 }).map(user),
      seed: fc.nat(),
      max_tokens: fc.integer({ min: 8, max: 48 }),
      n: fc.constantFrom(1, 1, 2),
      temperature: fc.constantFrom(0, 1),
      prediction: fc.constantFrom(null, { type: 'content', content: 'the the the' }),
      response_format: fc.constantFrom(null, null, { type: 'json_object' }),
      return_token_ids: fc.constant(true),
    }),
    leaveAfter: fc.oneof(fc.nat(6), fc.constant(Infinity)),
  });
  type Visit = typeof visit extends fc.Arbitrary<infer Value> ? Value : never;

  async function send({ body, leaveAfter }: Visit) {
    const chunks: Chunk[] = [];
    for await (const chunk of await streamChat(client, body)) if (chunks.push(chunk) > leaveAfter) return undefined;
    return [0, 1].map((index) => [
      replyOf(chunks, index),
      tokensOf(chunks.filter(({ choices }) => choices[0].index === index)),
    ]);
  }
  async function visitAll(visits: Visit[]) {
    const answers = [];
    for (const each of visits) answers.push({ each, answer: await send(each).catch(unlessBusy) });
    return answers;
  }
  // A place is free a step after its client has left, which may be after that client's next request.
  const unlessBusy = (error: unknown) => void expect(error).toBeInstanceOf(OpenAI.RateLimitError);

  const clients = fc.sample(fc.array(visit, { minLength: 4, maxLength: 4 }), 32);
  const finished = (await Promise.all(clients.map(visitAll))).flat().filter(({ answer }) => answer);
  expect(finished.length).toBeGreaterThan(32);
  expect(finished.length).toBeLessThan(96);
  expect(model.counters().batchSizes.slice(4).some(Boolean)).toBe(true);
  for (const { each, answer } of finished) expect(await send({ ...each, leaveAfter: Infinity })).toEqual(answer);

  await expect.poll(() => queueOf(handler), PATIENTLY).toBe(0);
  expect(model.cacheUsage()).toMatchObject({ pages: 0, bytes: 0 });
  expect(await grammarUsage(model)).toMatchObject({ cached: 1, matchers: 0 });
  // Whatever holds on to a request's state holds its body.
  await expect
    .poll(() => (collectGarbage(), bodies.filter((body) => body.deref()).length), { ...PATIENTLY, interval: 100 })
    .toBe(0);
});
