import { get } from 'node:http';
import { TokenstepError } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { createHandler, listen } from '@tokenstep/server';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { ask, clientOf, collect, gate, post, servingScript, streamChat, user } from './serving';

const nested = (depth: number): object =>
  depth === 1 ? { type: 'string' } : { type: 'array', items: nested(depth - 1) };
const format = (schema: object) => ({ response_format: { type: 'json_schema', json_schema: { name: 's', schema } } });
const tool = (name: string, parameters = {}) => ({ type: 'function', function: { name, parameters } });
const called = (text: string) => [{ role: 'assistant', tool_calls: [{ function: { name: 'f', arguments: text } }] }];
const resumed = (resume: object) => ({ stream: true, seed: 1, resume: { token_ids: [], ...resume } });
const [UNSUPPORTED, INVALID, MISSING] = ['unsupported_parameter', 'invalid_value', 'missing_required_parameter'];

const CHAT: [object, number, string, string | null][] = [
  [{ model: 'hf:openai-community/gpt2' }, 404, 'model_not_found', 'model'],
  [{ model: 'constructor' }, 404, 'model_not_found', 'model'],
  [{ model: 1 }, 400, INVALID, 'model'],
  [{ reasoning_effort: 'much' }, 400, INVALID, 'reasoning_effort'],
  [{ functions: [] }, 400, UNSUPPORTED, 'functions'],
  [{ modalities: ['audio'] }, 400, INVALID, 'modalities[0]'],
  [{ temperature: 3 }, 400, INVALID, 'temperature'],
  [{ seed: 1.5 }, 400, INVALID, 'seed'],
  [{ stop: ['a'.repeat(257)] }, 400, INVALID, 'stop[0]'],
  [{ mirostat: 1 }, 400, INVALID, 'mirostat'],
  [{ stop_token_ids: [257] }, 400, INVALID, 'stop_token_ids'],
  [{ allowed_token_ids: [257] }, 400, INVALID, 'allowed_token_ids'],
  [{ grammar: 'root ::= (' }, 400, 'invalid_grammar', null],
  [{ grammar: 'root ::= "a"', ...format({}) }, 400, INVALID, 'grammar'],
  [{ continue_final_message: true, add_generation_prompt: true }, 400, INVALID, 'add_generation_prompt'],
  [{ stop: Array(17).fill('a') }, 400, INVALID, 'stop'],
  [{ logit_bias: { 257: 1 } }, 400, INVALID, 'logit_bias'],
  [{ top_logprobs: 2 }, 400, INVALID, 'top_logprobs'],
  [{ n: 33 }, 400, 'too_many_choices', 'n'],
  [{ messages: [] }, 400, INVALID, 'messages'],
  [{ messages: [{ role: 'user' }] }, 400, MISSING, 'messages[0].content'],
  [{ messages: [{ role: 'user', content: [{ type: 'image_url' }] }] }, 400, INVALID, 'messages[0].content[0].type'],
  [
    { messages: called(JSON.stringify(nested(33))) },
    400,
    'schema_too_deep',
    'messages[0].tool_calls[0].function.arguments',
  ],
  [{ messages: user('a'.repeat(5000)), stream: true }, 400, 'context_length_exceeded', 'messages'],
  [{ messages: user('a'.repeat(8 << 20)) }, 413, 'request_too_large', null],
  [{ tools: [tool('f'), tool('f')] }, 400, INVALID, 'tools'],
  [{ tool_choice: 'required' }, 400, INVALID, 'tool_choice'],
  [{ tools: [tool('f')], tool_choice: tool('g') }, 400, INVALID, 'tool_choice'],
  [format(nested(33)), 400, 'schema_too_deep', 'response_format'],
  [{ chat_template_kwargs: nested(33) }, 400, 'schema_too_deep', 'chat_template_kwargs'],
  [
    { tools: ['f', 'g'].map((name) => tool(name, { title: 'a'.repeat(600_000) })) },
    400,
    'schema_too_large',
    'tools[1].function.parameters',
  ],
  [format({ contains: { const: 'a' } }), 400, 'unsupported_schema', null],
  [{ ...format(nested(1)), ignore_eos: true }, 400, INVALID, 'ignore_eos'],
  [{ ...resumed({}), seed: null }, 400, INVALID, 'resume'],
  [{ ...resumed({}), n: 2 }, 400, INVALID, 'resume'],
  [resumed({ token_ids: [257] }), 400, 'invalid_token', null],
  [{ ...resumed({ token_ids: [97] }), ...format(nested(1)) }, 400, 'invalid_argument', null],
  [resumed({ system_fingerprint: 'other' }), 409, 'fingerprint_mismatch', 'resume.system_fingerprint'],
];

const COMPLETIONS: typeof CHAT = [
  [{ prompt: '' }, 400, INVALID, 'prompt'],
  [{ prompt: [] }, 400, INVALID, 'prompt'],
  [{ prompt: [999], echo: true }, 400, 'invalid_token', null],
  [{ prompt: Array(33).fill('a') }, 400, 'too_many_choices', 'prompt'],
  [{ best_of: 2 }, 400, INVALID, 'best_of'],
  [{ suffix: '}' }, 400, INVALID, 'suffix'],
  [{ ...resumed({}), echo: true }, 400, INVALID, 'echo'],
];

test.each([
  ...CHAT.map(([body, ...rest]) => ['/chat/completions', ...rest, { ...ask, ...body }] as const),
  ...COMPLETIONS.map(([body, ...rest]) => ['/completions', ...rest, { model: 'm', prompt: 'a', ...body }] as const),
])('%s gives %i %s for %s, and computes nothing', async (path, status, code, param, body) => {
  const batches = gate();
  const { client } = await servingScript(batches);
  const error = await client.post(path, { body }).catch((error: unknown) => error);
  expect(error).toBeInstanceOf(OpenAI.APIError);
  expect(error).toMatchObject({ status, code, param, type: 'invalid_request_error' });
  // Only the grammar's processor can tell that it does not allow a resumed token.
  expect(batches.batches).toBe(code === 'invalid_argument' ? 1 : 0);
});

test('what is at a limit, null or without effect is accepted', async () => {
  const { client } = await servingScript({}, { limits: { maxTokens: 3 } });
  const harmless = {
    user: 'u',
    store: false,
    metadata: {},
    audio: null,
    modalities: ['text' as const],
    seed: -1,
    top_p: 0,
    top_k: -1,
  };
  const { choices, usage } = await client.chat.completions.create({
    ...ask,
    ...harmless,
    ...(format(nested(32)) as object),
    n: 32,
    max_tokens: 9,
  });
  expect(choices).toHaveLength(32);
  expect(usage?.completion_tokens).toBeLessThanOrEqual(3 * 32);
});

test('a request that is not one for JSON at a route is told so', async () => {
  const { handler } = await servingScript();
  const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(1 << 16)) });
  const broken = new ReadableStream({ pull: (controller) => controller.error(new Error('reset')) });
  const deep = `{"model":"m","messages":[{"role":"user","content":"a"}],"chat_template_kwargs":{"a":${'['.repeat(1e5)}${']'.repeat(1e5)}}}`;
  for (const [request, status, code] of [
    [post(0, { body: '{' }), 400, 'invalid_json'],
    [post([]), 400, 'invalid_json'],
    [post(0, { body: null }), 400, 'invalid_json'],
    [post(0, { body: Uint8Array.of(34, 255, 34) }), 400, 'invalid_json'],
    [post(0, { body: deep }), 400, 'schema_too_deep'],
    [post(0, { body: endless, duplex: 'half' }), 413, 'request_too_large'],
    [post(0, { body: broken, duplex: 'half' }), 400, 'incomplete_body'],
    [post(ask, { headers: { 'content-type': 'text/plain' } }), 415, 'unsupported_media_type'],
    [post(ask, {}, '/v1/images'), 404, 'unknown_url'],
    [post(ask, {}, '/health'), 405, 'method_not_allowed'],
    [new Request('http://localhost/v1/models/%'), 404, 'model_not_found'],
  ] as const) {
    const response = await handler(request);
    expect([response.status, await response.json()]).toMatchObject([status, { error: { code } }]);
  }
});

test("a failure of the server's is reported to its owner, and its cause is kept from the client", async () => {
  const [errors, cause] = [[] as unknown[], new Error('/secret/path')];
  let batches = 0;
  const onBatch = () => {
    if (++batches % 3 === 0) throw cause;
  };
  const { client } = await servingScript({ onBatch }, { onError: (error) => errors.push(error) });
  const hidden = { type: 'server_error', message: expect.not.stringContaining('secret') };
  await expect(client.chat.completions.create(ask)).rejects.toMatchObject({ ...hidden, status: 500 });
  // Once a stream has begun, the error is its last event.
  await expect(collect(await streamChat(client, {}))).rejects.toMatchObject(hidden);
  expect(errors.map(String)).toEqual(Array(2).fill(expect.stringContaining('secret')));
});

test('with an API key, only /health is open', async () => {
  const { client, url } = await servingScript({}, { apiKey: 'sesame' });
  expect((await client.models.list()).data).toHaveLength(1);
  await expect(clientOf(url, 'sesam').chat.completions.create(ask)).rejects.toBeInstanceOf(OpenAI.AuthenticationError);
  const statuses = ['/health', '/metrics', '/v1/models', '/other'].map(
    async (path) => (await fetch(url + path)).status,
  );
  expect(await Promise.all(statuses)).toEqual([200, 401, 401, 401]);
});

describe('on loopback', () => {
  // fetch does not let Host be set.
  const statusOf = (url: string, headers: Record<string, string>) =>
    new Promise((resolve) =>
      get(`${url}/v1/models`, { headers, agent: false }, (response) => resolve(response.resume().statusCode)),
    );

  test('Host and Origin must be local or allowed', async () => {
    const { url } = await servingScript({}, {}, { allowedHosts: ['LLM.test'], allowedOrigins: ['https://app.test'] });
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    for (const host of ['localhost:1', '127.0.0.1', '[::1]:80', 'llm.test:443'])
      expect(await statusOf(url, { host })).toBe(200);
    for (const host of ['other.test', 'localhost.other.test', '127.0.0.1.other.test'])
      expect(await statusOf(url, { host })).toBe(403);
    for (const origin of ['http://localhost:3000', 'https://app.test'])
      expect(await statusOf(url, { origin })).toBe(200);
    for (const origin of ['null', 'http://app.test', 'http://localhost.other.test'])
      expect(await statusOf(url, { origin })).toBe(403);
  });

  test('they are checked by default', async () => {
    const { url } = await servingScript();
    expect([await statusOf(url, { host: 'llm.test' }), await statusOf(url, { origin: 'https://app.test' })]).toEqual([
      403, 403,
    ]);
  });

  test('only an allowed origin may read an answer', async () => {
    const { url } = await servingScript({}, { apiKey: 'sesame' }, { allowedOrigins: ['https://app.test'] });
    const headers = { origin: 'https://app.test', 'access-control-request-headers': 'authorization' };
    const preflight = await fetch(`${url}/v1/completions`, { method: 'OPTIONS', headers });
    expect([preflight.status, preflight.headers.get('access-control-allow-headers')]).toEqual([204, 'authorization']);
    const readerOf = async (origin: string) =>
      (await fetch(`${url}/health`, { headers: { origin } })).headers.get('access-control-allow-origin');
    expect([await readerOf('https://app.test'), await readerOf('http://localhost:3000')]).toEqual([
      'https://app.test',
      null,
    ]);
  });
});

test('options that cannot work are refused when the server is made', async () => {
  const loading = scriptedBackend().load('any');
  const bad = [
    { apiKey: '' },
    { basePath: 'api/' },
    { limits: { maxQueue: 0 } },
    { limits: { queue: 1 } },
    { models: { m: loading } },
  ];
  for (const options of bad)
    expect(() => createHandler({ models: {}, ...(options as object) })).toThrow(TokenstepError);
  const { handler, url } = await servingScript();
  await expect(listen(handler, { port: Number(new URL(url).port) })).rejects.toThrow(/EADDRINUSE.*choose another port/);
  await expect(listen(handler, { host: '' })).rejects.toThrow(TokenstepError);
  await expect(listen(handler, { port: 0, allowedOrigins: ['https://app.test/'] })).rejects.toThrow(TokenstepError);
});
