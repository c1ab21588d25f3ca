// An agent calls a tool, reads the result and answers, through the library, the server and the AI SDK.
import { createTokenstep } from '@tokenstep/ai-sdk';
import { cpu } from '@tokenstep/backend-cpu';
import { createReplyParser, detectReplyFormat, generate, withVisibleCalls, type Message } from '@tokenstep/core';
import { generateText, jsonSchema, stepCountIs, tool, type ModelMessage } from 'ai';
import type { ChatCompletionMessageParam } from 'openai/resources';
import { describe, expect, test } from 'vitest';
import { serving } from '../packages/server/test/serving';
import { fixture } from './support/sources';
import { FORGETFUL_TEMPLATE, TOOL_TEMPLATES } from './support/tool-templates';

const parameters = { type: 'object' as const, properties: { city: { type: 'string' as const } }, required: ['city'] };
const weather = { name: 'weather', description: 'The temperature in a city now', parameters };
const question = { role: 'user', content: 'How warm is it in Oslo now?' } as const;
const RESULT = '{"celsius": 17}';

test('calls that a template leaves out reach the model as text, with their thinking', async () => {
  const call = { id: 'a', name: 'weather', arguments: { city: 'Zürich,\n "old" town', near: [1, {}] } };
  const messages: Message[] = [
    question,
    { role: 'assistant', content: '', thinking: 'Ask.', toolCalls: [call] },
    { role: 'tool', content: RESULT, toolCallId: 'a' },
  ];
  const load = (chatTemplate: string) => cpu({ threads: 1 }).load(fixture('tiny/llama.gguf'), { chatTemplate });
  await using keeping = await load(TOOL_TEMPLATES['qwen-json']);
  expect(withVisibleCalls(keeping.tokenizer, messages)).toBe(messages);
  const content = String.raw`<think>Ask.</think>
<tool_call>{"name": "weather", "arguments": {"city": "Zürich,\n \"old\" town", "near": [1, {}]}}</tool_call>`;
  const expected = keeping.tokenizer.encodeChat(messages.with(1, { role: 'assistant', content }));

  const model = await load(FORGETFUL_TEMPLATE);
  expect(model.tokenizer.encodeChat(messages).length).toBeLessThan(expected.length);
  expect(model.tokenizer.encodeChat(withVisibleCalls(model.tokenizer, messages))).toEqual(expected);

  const { client } = await serving(model);
  const { name, arguments: input } = call;
  const sent: ChatCompletionMessageParam[] = [
    question,
    {
      role: 'assistant',
      ...{ reasoning_content: 'Ask.' },
      tool_calls: [{ id: 'a', type: 'function', function: { name, arguments: JSON.stringify(input) } }],
    },
    { role: 'tool', content: RESULT, tool_call_id: 'a' },
  ];
  const served = await client.chat.completions.create({ model: 'm', messages: sent, max_tokens: 1 });
  expect(served.usage?.prompt_tokens).toBe(expected.length);

  const ids = { toolCallId: 'a', toolName: name };
  const parts: ModelMessage[] = [
    question,
    {
      role: 'assistant',
      content: [
        { type: 'reasoning', text: 'Ask.' },
        { type: 'tool-call', ...ids, input },
      ],
    },
    { role: 'tool', content: [{ type: 'tool-result', ...ids, output: { type: 'text', value: RESULT } }] },
  ];
  const provided = await generateText({
    model: createTokenstep({ models: { m: model } })('m'),
    messages: parts,
    maxOutputTokens: 1,
  });
  expect(provided.usage.inputTokens).toBe(expected.length);
});

// It downloads 6 GB.
describe.runIf(process.env.TEST_LARGE_MODELS)('on SmolLM3-3B', { timeout: 1_800_000 }, () => {
  const load = () => cpu().load('hf:HuggingFaceTB/SmolLM3-3B', { quantize: 'q8_0' });

  test('through the library', async () => {
    await using model = await load();
    const { tokenizer } = model;
    async function turn(messages: Message[]) {
      const prompt = tokenizer.encodeChat(withVisibleCalls(tokenizer, messages), { tools: [weather] });
      const parser = createReplyParser(tokenizer, { format: detectReplyFormat(tokenizer, prompt), tools: [weather] });
      parser.push((await generate(model, { prompt, maxTokens: 600 })).tokens);
      parser.flush();
      return parser.reply;
    }
    const { text, thinking, calls } = await turn([question]);
    expect(calls).toMatchObject([{ name: 'weather', arguments: { city: 'Oslo' } }]);
    const toolCalls = calls.map(({ name, arguments: given = {} }) => ({ name, arguments: given }));
    const answer = await turn([
      question,
      { role: 'assistant', content: text, thinking, toolCalls },
      { role: 'tool', content: RESULT },
    ]);
    expect(answer).toMatchObject({ calls: [], text: expect.stringContaining('17') });
  });

  test('through the server', async () => {
    const { client } = await serving(await load());
    async function turn(messages: ChatCompletionMessageParam[]) {
      const tools = [{ type: 'function' as const, function: weather }];
      return (await client.chat.completions.create({ model: 'm', messages, tools, temperature: 0, max_tokens: 600 }))
        .choices[0];
    }
    const { message } = await turn([question]);
    expect(message.tool_calls).toMatchObject([{ function: { name: 'weather', arguments: '{"city": "Oslo"}' } }]);
    const answer = await turn([
      question,
      message,
      { role: 'tool', content: RESULT, tool_call_id: message.tool_calls?.[0].id ?? '' },
    ]);
    expect(answer).toMatchObject({ finish_reason: 'stop', message: { content: expect.stringContaining('17') } });
  });

  test('through the AI SDK', async () => {
    await using model = await load();
    const { text, steps } = await generateText({
      model: createTokenstep({ models: { m: model } })('m'),
      messages: [question],
      temperature: 0,
      maxOutputTokens: 600,
      tools: {
        weather: tool({ description: weather.description, inputSchema: jsonSchema(parameters), execute: () => RESULT }),
      },
      stopWhen: stepCountIs(3),
    });
    expect([text.includes('17'), steps.length]).toEqual([true, 2]);
  });
});
