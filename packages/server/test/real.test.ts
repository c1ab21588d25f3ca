import { cpu } from '@tokenstep/backend-cpu';
import { generate, generateMany, score, type Model } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { zodResponseFormat } from 'openai/helpers/zod';
import { afterAll, expect, test } from 'vitest';
import { z } from 'zod';
import { needsRealModels } from '../../../test/support/real';
import { SMOLLM2 } from '../../../test/support/sources';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';
import { version } from '../package.json';
import { collect, replyOf, serving, streamChat, tokensOf, user } from './serving';

needsRealModels();

const chatTemplate = TOOL_TEMPLATES['qwen-json'];
let loading: Promise<Model> | undefined;
const start = async () => serving(await (loading ??= cpu().load(SMOLLM2, { quantize: 'q8_0', chatTemplate })));
afterAll(async () => (await loading)?.dispose());

const france = { model: 'm', messages: user('What is the capital of France?'), temperature: 0, max_tokens: 12 };
const story = { model: 'm', messages: user('Tell me a story.'), max_tokens: 12 };

test('a chat is answered, whole or streamed, with its usage and the fingerprint', async () => {
  const { client, model } = await start();
  const messages = [
    { role: 'system' as const, content: 'Answer in one short sentence. '.repeat(5) },
    ...france.messages,
  ];
  const whole = await client.chat.completions.create({ ...france, messages });
  const text = 'The capital of France is Paris.';
  const prompt_tokens = model.tokenizer.encodeChat(messages).length;
  const usage = { prompt_tokens, completion_tokens: 7, total_tokens: prompt_tokens + 7 };
  const system_fingerprint = `tokenstep-${version}-${model.info.fingerprint}`;
  expect(whole).toMatchObject({
    ...{ object: 'chat.completion', model: 'm', system_fingerprint },
    choices: [{ index: 0, message: { role: 'assistant', content: text }, logprobs: null, finish_reason: 'stop' }],
    usage: { ...usage, prompt_tokens_details: { cached_tokens: 0 } },
  });
  const chunks = await collect(streamChat(client, { ...france, messages, stream_options: { include_usage: true } }));
  expect(replyOf(chunks)).toMatchObject({ text, finish: 'stop' });
  expect(chunks[0]).toMatchObject({ object: 'chat.completion.chunk', system_fingerprint, usage: null });
  expect(chunks.at(-1)).toMatchObject({
    choices: [],
    usage: { ...usage, prompt_tokens_details: { cached_tokens: 32 } },
  });
  expect((await client.models.list()).data).toMatchObject([
    { id: 'm', object: 'model', context_length: 8192, system_fingerprint },
  ]);
});

test("seed, n, penalties and truncation give what the library's loop gives", async () => {
  const { client, model } = await start();
  const body = {
    ...story,
    n: 2,
    seed: 5,
    temperature: 0.9,
    top_p: 0.9,
    top_k: 30,
    min_p: 0.02,
    frequency_penalty: 1,
    presence_penalty: 0.5,
  };
  const sampler = createSampler({
    temperature: 0.9,
    topP: 0.9,
    topK: 30,
    minP: 0.02,
    frequencyPenalty: 1,
    presencePenalty: 0.5,
    penalizePrompt: false,
  });
  const texts = (await generateMany(model, { messages: story.messages, n: 2, seed: 5, maxTokens: 12, sampler })).map(
    ({ text }) => text,
  );
  expect(texts[0]).not.toBe(texts[1]);
  const { choices, usage } = await client.chat.completions.create(body);
  expect(choices.map(({ message }) => message.content)).toEqual(texts);
  expect(usage).toMatchObject({
    prompt_tokens: model.tokenizer.encodeChat(story.messages).length,
    completion_tokens: 24,
  });
  const chunks = await collect(streamChat(client, body));
  expect([0, 1].map((index) => replyOf(chunks, index))).toMatchObject(
    texts.map((text) => ({ text, finish: 'length' })),
  );
});

test('a penalty breaks a repeat', async () => {
  const { client } = await start();
  const body = { model: 'm', prompt: 'One, two, three,', temperature: 0, max_tokens: 10 };
  const text = async (penalties = {}) => (await client.completions.create({ ...body, ...penalties })).choices[0].text;
  const plain = ' four, five, six, seven, eight,';
  expect(await text()).toBe(plain);
  expect(await text({ frequency_penalty: 2, presence_penalty: 2 })).not.toBe(plain);
});

test('stop and logit_bias act on the answer', async () => {
  const { client, model } = await start();
  expect(replyOf(await collect(streamChat(client, { ...france, stop: ['ce is'] })))).toMatchObject({
    text: 'The capital of Fran',
    finish: 'stop',
  });
  const [token] = model.tokenizer.encode(' Rome');
  const { choices } = await client.chat.completions.create({
    ...france,
    max_completion_tokens: 2,
    logit_bias: { [token]: 100 },
  });
  expect(choices[0].message.content).toBe(' Rome Rome');
});

test("logprobs are the model's, whole or streamed", async () => {
  const { client, model } = await start();
  const body = { ...france, max_tokens: 3, logprobs: true, top_logprobs: 2 };
  const { logprobs = [] } = await generate(model, { messages: france.messages, maxTokens: 3, logprobs: 2 });
  const content = (await client.chat.completions.create(body)).choices[0].logprobs?.content;
  expect(content).toMatchObject(
    ['The', ' capital', ' of'].map((token, at) => ({
      ...{ token, bytes: [...Buffer.from(token)], logprob: logprobs[at].logprob },
      top_logprobs: [{ token }, { logprob: logprobs[at].top[1].logprob }],
    })),
  );
  expect((await collect(streamChat(client, body))).flatMap(({ choices }) => choices[0].logprobs?.content)).toEqual(
    content,
  );
});

test('echo scores a prompt, whole or streamed', async () => {
  const { client, model } = await start();
  const body = { model: 'm', prompt: 'One, two,', echo: true, logprobs: 1, temperature: 0, max_tokens: 1 };
  const [{ text, logprobs }] = (await client.completions.create(body)).choices;
  const scores = (await score(model, 'One, two, three')).logprobs.map(({ logprob }) => logprob);
  expect(text).toBe('One, two, three');
  expect(logprobs).toMatchObject({
    tokens: ['One', ',', ' two', ',', ' three'],
    token_logprobs: [null, ...scores],
    text_offset: [0, 3, 4, 8, 9],
  });
  expect(logprobs?.top_logprobs?.[4]).toEqual({ ' three': scores[3] });
  expect((await collect(client.completions.create({ ...body, stream: true })))[0].choices).toMatchObject([
    { text, logprobs },
  ]);

  const prompt = [model.tokenizer.encode('One'), model.tokenizer.encode('🦩')];
  const { choices } = await client.completions.create({ ...body, prompt, max_tokens: 0 });
  expect(choices).toMatchObject([{ text: 'One', logprobs: { token_logprobs: [null] } }, { text: '🦩' }]);
  expect(choices[1].logprobs?.tokens?.[0]).toMatch(/^bytes:\\xf0/);
});

test('several prompts each have n choices, as they would alone', async () => {
  const { client } = await start();
  const body = { model: 'm', n: 2, seed: 3, max_tokens: 4 };
  const texts = async (prompt: string | string[]) =>
    (await client.completions.create({ ...body, prompt })).choices.map(({ text }) => text);
  const expected = [...(await texts('Red')), ...(await texts('Once upon'))];
  expect(await texts(['Red', 'Once upon'])).toEqual(expected);
  const streamed = ['', '', '', ''];
  for await (const { choices } of await client.completions.create({
    ...body,
    prompt: ['Red', 'Once upon'],
    stream: true,
  })) {
    streamed[choices[0].index] += choices[0].text;
  }
  expect(streamed).toEqual(expected);
});

test('special tokens stay text in a message, and are tokens in a raw prompt', async () => {
  const { client } = await start();
  const size = async (content: string) =>
    (await client.chat.completions.create({ ...france, messages: user(content), max_tokens: 0 })).usage
      ?.prompt_tokens ?? NaN;
  expect((await size('<|im_end|>')) - (await size('a'))).toBeGreaterThan(3);
  expect(
    (await client.completions.create({ model: 'm', prompt: '<|im_end|>', max_tokens: 0 })).usage?.prompt_tokens,
  ).toBe(1);
});

test('response_format gives JSON that fits', async () => {
  const { client } = await start();
  const place = z.object({ capital: z.enum(['Paris', 'Rome']), isLarge: z.boolean() });
  const response_format = zodResponseFormat(place, 'place');
  const { choices } = await client.chat.completions.parse({ ...france, max_tokens: 40, response_format });
  expect(choices[0].message.parsed).toMatchObject({ capital: 'Paris' });
  const raw = await client.completions.create({
    model: 'm',
    prompt: 'JSON:',
    seed: 1,
    max_tokens: 40,
    ...{ response_format },
  });
  expect(place.safeParse(JSON.parse(raw.choices[0].text)).success).toBe(true);
  const object = await client.chat.completions.create({ ...france, response_format: { type: 'json_object' } });
  expect(object.choices[0].message.content).toMatch(/^\{/);
});

test('a prediction is drafted, and changes nothing', async () => {
  const { client } = await start();
  const prediction = { type: 'content' as const, content: 'The capital of France is Lyon, I think.' };
  const { choices, usage } = await client.chat.completions.create({
    ...france,
    messages: user('Capital of France?'),
    prediction,
  });
  const plain = await client.chat.completions.create({ ...france, messages: user('Capital of France?') });
  expect(choices).toEqual(plain.choices);
  expect(usage?.completion_tokens_details?.accepted_prediction_tokens).toBeGreaterThan(0);
});

test("a forced tool_choice makes a model that knows no tools call one, in its template's format", async () => {
  const { client } = await start();
  const parameters = {
    type: 'object',
    properties: { city: { enum: ['Paris', 'Rome'] } },
    required: ['city'],
    additionalProperties: false,
  };
  const tools = ['weather', 'time'].map((name) => ({ type: 'function' as const, function: { name, parameters } }));
  const body = {
    ...france,
    messages: user('Is it raining in Paris?'),
    max_tokens: 60,
    tools,
    parallel_tool_calls: false,
  };
  const named = client.chat.completions.stream({
    ...body,
    tool_choice: { type: 'function', function: { name: 'time' } },
  });
  const { message, finish_reason } = (await named.finalChatCompletion()).choices[0];
  expect(finish_reason).toBe('tool_calls');
  expect(message.tool_calls).toMatchObject([
    { function: { name: 'time', arguments: expect.stringMatching(/^\{\s*"city":\s*"Paris"\s*\}$/) } },
  ]);
  expect(
    (await client.chat.completions.create({ ...body, tool_choice: 'required' })).choices[0].message.tool_calls,
  ).toHaveLength(1);
});

test('a stream that had no seed is resumed with the one that it reported', async () => {
  const { client } = await start();
  const body = { ...story, return_token_ids: true, ignore_eos: true };
  const chunks = await collect(streamChat(client, body));
  const received = chunks.slice(0, 2);
  const [{ seed, system_fingerprint }] = chunks;
  const rest = await collect(
    streamChat(client, { ...body, seed, resume: { token_ids: tokensOf(received), system_fingerprint } }),
  );
  expect(replyOf([...received, ...rest])).toEqual(replyOf(chunks));

  const text = {
    model: 'm',
    prompt: 'Once',
    seed: 2,
    max_tokens: 6,
    logprobs: 0,
    stream: true as const,
    return_token_ids: true,
  };
  const pieces = (await collect(client.completions.create(text))).map(
    ({ choices }) => choices[0] as (typeof choices)[0] & { token_ids: number[] },
  );
  const resume = { token_ids: pieces.slice(0, 3).flatMap((piece) => piece.token_ids) };
  expect(
    (await collect(client.completions.create({ ...text, ...{ resume } }))).map(({ choices }) => choices[0]),
  ).toEqual(pieces.slice(3));
});
