// What the routes share: their text, their samplers, their guards and their ends.
import { chat, type ChatRequest } from '@tokenstep/chat';
import { scriptedBackend, STOP_TOKEN } from '@tokenstep/core/testing';
import { dryBreakers } from '@tokenstep/sampler';
import { describe, expect, test } from 'vitest';
import { agentModel, parameters } from './agent-model';
import { ask, gate, PATIENTLY, post, queueOf, serving, servingScript, user } from './serving';

const CHAT_ROUTES = {
  '/v1/chat/completions': { ...ask, max_tokens: 40 },
  '/v1/responses': { model: 'm', input: 'Hello', max_output_tokens: 40 },
  '/v1/messages': { ...ask, max_tokens: 40 },
};
const ROUTES = {
  ...CHAT_ROUTES,
  '/v1/messages/count_tokens': ask,
  '/tokenize': { model: 'm', prompt: 'a' },
  '/detokenize': { model: 'm', tokens: [97] },
};

type Handle = (request: Request) => Promise<Response>;
async function answerOf(handler: Handle, path: string, body: object) {
  const response = await handler(post(body, {}, path));
  const json = JSON.parse(await response.text());
  expect(response.status, JSON.stringify(json)).toBe(200);
  return json;
}

async function textsOf(handler: Handle, fields: object): Promise<string[]> {
  const answers = Object.entries(CHAT_ROUTES).map(([path, body]) => answerOf(handler, path, { ...body, ...fields }));
  const [completion, response, message] = await Promise.all(answers);
  return [completion.choices[0].message.content, response.output[0].content[0].text, message.content[0].text];
}

/** Its likely tokens are a few letters, of unequal odds. It ends after about 30 of them. */
function babbler() {
  const logits = new Float32Array(STOP_TOKEN + 1).fill(-30);
  for (let rank = 0; rank < 8; rank++) logits[97 + rank] = 3 - rank / 2;
  return scriptedBackend({ script: (history) => (history.length > 50 ? logits.with(STOP_TOKEN, 9) : logits) }).load(
    'any',
  );
}

describe('the same seed gives the text of `chat` on every route', () => {
  test.each<[object, Partial<ChatRequest>]>([
    [{ temperature: 0.5 }, { temperature: 0.5 }],
    [{ top_k: 2 }, { topK: 2 }],
    [{ top_p: 0.5 }, { topP: 0.5 }],
    [{ min_p: 0.5 }, { minP: 0.5 }],
    [{ typical_p: 0.3 }, { typicalP: 0.3 }],
    [{ top_n_sigma: 0.2 }, { topNSigma: 0.2 }],
    [{ logit_bias: { 97: -9 } }, { logitBias: { 97: -9 } }],
    [{ allowed_token_ids: [99, 100] }, { allowedTokens: [99, 100] }],
    [{ repetition_penalty: 2 }, { repeatPenalty: 2 }],
    [
      { repeat_penalty: 3, repeat_last_n: 2 },
      { repeatPenalty: 3, penaltyLastN: 2 },
    ],
    [{ frequency_penalty: 1 }, { frequencyPenalty: 1, penalizePrompt: false }],
    [{ presence_penalty: 2 }, { presencePenalty: 2, penalizePrompt: false }],
    [{ no_repeat_ngram_size: 2 }, { noRepeatNgram: 2 }],
    [
      { dry_multiplier: 2, dry_base: 3, dry_allowed_length: 1, dry_penalty_last_n: 9, dry_sequence_breakers: ['b'] },
      { dry: { multiplier: 2, base: 3, allowedLength: 1, lastN: 9, breakers: [98] } },
    ],
    [{ xtc_probability: 1, xtc_threshold: 0.2 }, { xtc: { probability: 1, threshold: 0.2 } }],
    [{ mirostat: 2, mirostat_tau: 1, mirostat_eta: 0.5 }, { mirostat: { tau: 1, eta: 0.5 } }],
    [{ min_tokens: 38 }, { minTokens: 38 }],
    [{ stop_token_ids: [99] }, { stopTokens: [99] }],
  ])('with %j', async (fields, options) => {
    const { model, handler } = await serving(await babbler());
    const request = { messages: ask.messages, seed: 7, maxTokens: 40 };
    const { text } = await chat(model, { ...request, ...options });
    expect(text).not.toBe((await chat(model, request)).text);
    expect(await textsOf(handler, { seed: 7, ...fields })).toEqual([text, text, text]);
  });

  test("with the server's defaults, which a request can turn off", async () => {
    const sampling = { seed: 7, topK: 3, repeatPenalty: 2, xtc: { probability: 1 } };
    const { model, handler } = await serving(await babbler(), { sampling });
    const textOf = async (options: object) =>
      (await chat(model, { messages: ask.messages, maxTokens: 40, ...options })).text;
    expect(new Set(await textsOf(handler, {}))).toEqual(new Set([await textOf(sampling)]));
    const off = { top_k: 0, repetition_penalty: 1, xtc_probability: 0 };
    expect(new Set(await textsOf(handler, off))).toEqual(new Set([await textOf({ seed: 7 })]));
  });
});

test("DRY's breakers are by default those of the sampler's package", async () => {
  let breakers: unknown;
  const { model, handler } = await servingScript(
    {},
    { configure: ({ sampling }) => void (breakers = sampling.dry?.breakers) },
  );
  await answerOf(handler, '/v1/chat/completions', { ...ask, max_tokens: 0, dry_multiplier: 1 });
  expect(breakers).toEqual(dryBreakers(model));
});

test('parameters that together forbid every token are a 400', async () => {
  const { client } = await servingScript();
  const body = { ...ask, allowed_token_ids: [35], no_repeat_ngram_size: 1 };
  await expect(client.chat.completions.create(body)).rejects.toMatchObject({ status: 400, param: 'allowed_token_ids' });
});

describe('what the clients of other servers send', () => {
  const complete = async (fields: object) =>
    answerOf((await serving(await babbler())).handler, '/v1/chat/completions', { ...ask, seed: 7, ...fields });

  test.each([
    { stop: '' },
    { stop: [''] },
    { max_tokens: -1 },
    { verbosity: 'low' },
    { grammar: '' },
    { model: undefined },
  ])('%o changes nothing', async (fields) =>
    expect((await complete(fields)).choices).toEqual((await complete({})).choices),
  );

  test('a request must name one of several models', async () => {
    const { handler, model, client } = await servingScript();
    await handler.setModel('other', model);
    const failure = client.post('/chat/completions', { body: { messages: ask.messages } });
    await expect(failure).rejects.toMatchObject({ code: 'missing_required_parameter', param: 'model' });
  });

  test('a GBNF grammar holds for the answer, after the thinking, and for a plain completion', async () => {
    const { handler } = await serving((await agentModel()).model);
    const grammar = 'root ::= "It is " ("hot" | "(" root ")") "."';
    const { choices } = await answerOf(handler, '/v1/chat/completions', { ...ask, grammar, logit_bias: { 40: -50 } });
    expect(choices[0].message).toMatchObject({ reasoning_content: 'Now I know.', content: 'It is hot.' });
    const plain = await answerOf(handler, '/v1/completions', { prompt: 'a', grammar, logit_bias: { 40: -50 } });
    expect(plain.choices[0].text).toBe('It is hot.');
  });

  test('continue_final_message leaves the last message open, and allowed_tools hides the other tools', async () => {
    const { model, lastPrompt } = await agentModel();
    const { handler } = await serving(model);
    const [weather, clock] = ['weather', 'clock'].map((name) => ({ type: 'function', function: { name, parameters } }));
    await answerOf(handler, '/v1/chat/completions', {
      messages: [...ask.messages, { role: 'assistant', content: 'Hel' }],
      max_tokens: 0,
      continue_final_message: true,
      add_generation_prompt: false,
      tools: [weather, clock],
      tool_choice: { type: 'allowed_tools', allowed_tools: { mode: 'auto', tools: [clock] } },
    });
    expect(lastPrompt()).toMatch(/"clock"[^]*assistant\nHel$/);
    expect(lastPrompt()).not.toContain('weather');
  });

  test('a conversation and tools of the sizes that agents reach are within the default limits', async () => {
    const { handler } = await servingScript({ contextLength: 1 << 22 });
    const schema = { ...parameters, description: 'a'.repeat(1000) };
    const tools = Array.from({ length: 200 }, (_, at) => ({ name: `tool_${at}`, input_schema: schema }));
    const body = { messages: user('\u0001'.repeat(400_000)), tools };
    expect((await answerOf(handler, '/v1/messages/count_tokens', body)).input_tokens).toBeGreaterThan(400_000);
  });
});

describe('/tokenize and /detokenize', () => {
  test('a text makes the round trip', async () => {
    const { handler } = await servingScript();
    const { tokens, ...rest } = await answerOf(handler, '/tokenize', { prompt: 'aé', return_token_strs: true });
    expect(rest).toEqual({ count: 3, max_model_len: 4096, token_strs: ['a', 'bytes:\\xc3', 'bytes:\\xa9'] });
    expect(await answerOf(handler, '/detokenize', { tokens })).toEqual({ prompt: 'aé' });
  });

  test('messages give the prompt of a chat completion', async () => {
    const { model, lastPrompt } = await agentModel();
    const { handler } = await serving(model);
    const body = {
      ...ask,
      tools: [{ type: 'function', function: { name: 'weather', parameters } }],
      reasoning_effort: 'none',
      max_tokens: 0,
    };
    const { tokens } = await answerOf(handler, '/tokenize', body);
    await answerOf(handler, '/v1/chat/completions', body);
    expect(model.tokenizer.decode(tokens)).toBe(lastPrompt());
  });

  test.each([
    ['/tokenize', {}, 'prompt'],
    ['/tokenize', { ...ask, prompt: 'a' }, 'prompt'],
    ['/detokenize', { tokens: [257] }, 'tokens'],
  ])('%s refuses %j', async (path, body, param) => {
    const response = await (await servingScript()).handler(post(body, {}, path));
    expect([response.status, await response.json()]).toMatchObject([400, { error: { param } }]);
  });
});

test.each(Object.entries(ROUTES))(
  '%s keeps to the key, the limits, `configure` and a drain, and is counted',
  async (path, body) => {
    const { handler } = await servingScript(
      {},
      {
        apiKey: 'sesame',
        limits: { maxBodyBytes: 200 },
        configure: ({ request }) => (request.headers.has('x-banned') ? new Response(null, { status: 403 }) : undefined),
      },
    );
    const key = { 'x-api-key': 'sesame' };
    async function statusOf(headers: object, fields = {}) {
      const response = await handler(
        post({ ...body, ...fields }, { headers: { 'content-type': 'application/json', ...headers } }, path),
      );
      await response.text();
      return response.status;
    }
    expect(await statusOf({ 'x-api-key': 'sesam' })).toBe(401);
    expect(await statusOf(key)).toBe(200);
    expect(await statusOf(key, { user: 'a'.repeat(200) })).toBe(413);
    expect(await statusOf({ ...key, 'x-banned': '1' })).toBe(403);
    await handler.drain();
    expect(await statusOf(key)).toBe(503);
    const metrics = await handler(new Request('http://localhost/metrics', { headers: key }));
    expect(await metrics.text()).toContain('responses_total{status="200"} 1\n');
  },
);

describe.each(['/v1/responses', '/v1/messages'] as const)('a stream from %s', (path) => {
  const request = () => post({ ...CHAT_ROUTES[path], stream: true }, {}, path);

  test('stops generating when its client leaves', async () => {
    const batches = gate();
    const { handler } = await servingScript({ ...batches, script: () => 97 });
    const reader = ((await handler(request())).body as ReadableStream).getReader();
    await reader.read();
    expect(await queueOf(handler)).toBe(1);
    await reader.cancel();
    await expect.poll(() => queueOf(handler), PATIENTLY).toBe(0);
    expect(batches.batches).toBeLessThan(3);
  });

  test.each([
    [1, 500, /^\{/],
    [3, 200, /event: error\ndata: \{"type":"error".*"error":\{.*\n\n$/],
  ])('that fails in batch %i has the status %i, and tells of the failure', async (failing, status, ending) => {
    let batches = 0;
    const onBatch = () => (++batches === failing ? Promise.reject(new Error('secret')) : undefined);
    const { handler } = await servingScript({ onBatch, script: () => 97 }, { onError: () => undefined });
    const response = await handler(request());
    const text = await response.text();
    expect([response.status, text]).toEqual([status, expect.stringMatching(ending)]);
    expect(text).not.toContain('secret');
  });
});
