import { greedyToken } from '@tokenstep/core';
import { reply } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { lookupDrafter } from '@tokenstep/speculative';
import type { Profile } from '@tokenstep/telemetry';
import { expect, test } from 'vitest';
import { ask, collect, replyOf, servingScript, streamChat, user } from './serving';

test("it can change the request's sampler", async () => {
  const { client } = await servingScript(
    {},
    { configure: ({ sampling }) => ({ sampler: createSampler({ ...sampling, allowedTokens: [97, 98] }) }) },
  );
  const text = async (body: object) =>
    replyOf(await collect(streamChat(client, { seed: 1, max_tokens: 30, ...body }))).text;
  expect(await text({})).toMatch(/^(?=.*a)(?=.*b)[ab]{30}$/);
  expect(await text({ logit_bias: { 97: -100 } })).toBe('b'.repeat(30));
});

test.each([
  { sample: (logits: Float32Array) => greedyToken(logits) },
  createSampler({ topK: 2 }),
  createSampler({ mirostat: {} }),
])('a grammar binds a sampler that knows nothing of it: %#', async (sampler) => {
  const { client } = await servingScript({}, { configure: () => ({ sampler }) });
  const response_format = { type: 'json_schema', json_schema: { name: 's', schema: { enum: ['yes', 'no'] } } };
  expect(replyOf(await collect(streamChat(client, { response_format, seed: 1 }))).text).toMatch(/^"(yes|no)"$/);
});

test('it sets the drafter, hooks and observers, and the response tells of the drafts', async () => {
  const profiles: Profile[] = [];
  const said = 'one two three four five';
  const { client, url } = await servingScript(
    { script: reply(said) },
    {
      configure: async () => ({
        drafter: lookupDrafter(),
        draftLength: 4,
        hooks: [{ onToken: ({ index }) => (index === 18 ? { stop: true } : undefined) }],
        observers: [{ onProfile: (profile) => profiles.push(profile) }],
      }),
    },
  );
  const chunks = await collect(streamChat(client, { messages: user(said), return_timings: true }));
  expect(replyOf(chunks)).toMatchObject({ text: 'one two three four', finish: 'stop' });
  const { timings = {}, id } = chunks[chunks.length - 1];
  expect(timings.accepted_draft_tokens).toBeGreaterThan(8);
  expect(timings.drafted_tokens).toBeGreaterThanOrEqual(timings.accepted_draft_tokens);
  expect(timings.total_ms).toBeGreaterThan(timings.first_token_ms);
  expect(timings.tokens_per_second).toBeCloseTo(18_000 / timings.total_ms);
  expect(profiles).toMatchObject([{ generation: { requestId: id, modelName: 'm', isChat: true } }]);

  const metrics = await (await fetch(`${url}/metrics`)).text();
  expect(metrics).toMatch(/^tokenstep_server_responses_total\{status="200"\} 1$/m);
  expect(metrics).toMatch(/^\w+token_usage_sum\{.*"m".*"output".*\} 18$/m);
});

test('it keeps tenants apart, and can refuse a request', async () => {
  const { client } = await servingScript(
    {},
    {
      configure({ request }) {
        const cacheKey = request.headers.get('x-tenant');
        return cacheKey ? { cacheKey } : new Response(null, { status: 402 });
      },
    },
  );
  const cached = async (tenant?: string) =>
    (await client.chat.completions.create({ ...ask, max_tokens: 1 }, { headers: { 'x-tenant': tenant } })).usage
      ?.prompt_tokens_details?.cached_tokens;
  expect([await cached('a'), await cached('b'), await cached('a')]).toEqual([0, 0, 20]);
  await expect(cached()).rejects.toMatchObject({ status: 402 });
});

test.each([
  [{}, 'aaaaa'],
  [{ presence_penalty: 1.25 }, 'abaaa'],
  [{ frequency_penalty: 0.75 }, 'aabab'],
  [{ repetition_penalty: 2 }, 'baaaa'],
])("the default sampler has %o, and only the repetition penalty sees the prompt's tokens", async (penalty, text) => {
  const row = Array.from({ length: 99 }, (_, token) => ({ 97: 4, 98: 3 })[token] ?? -9);
  const { client } = await servingScript({ script: () => row });
  const { choices } = await client.completions.create({
    model: 'm',
    prompt: 'a',
    temperature: 0,
    max_tokens: 5,
    ...penalty,
  });
  expect(choices[0].text).toBe(text);
});

test.each([
  [undefined, true],
  [false as const, false],
])('with the drafter %s, drafting is %s', async (drafter, drafts) => {
  const said = 'one two three four five';
  const { client } = await servingScript({ script: reply(said) }, { configure: () => ({ drafter, draftLength: 4 }) });
  const chunks = await collect(streamChat(client, { messages: user(said), temperature: 0, return_timings: true }));
  expect(replyOf(chunks).text).toBe(said);
  expect(Number(chunks.at(-1)?.timings?.accepted_draft_tokens) > 0).toBe(drafts);
});
