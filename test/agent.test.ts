// An agent calls a tool, reads the result and answers, through the library, the server, the AI SDK and the command.
import { createTokenstep } from '@tokenstep/ai-sdk';
import { cpu } from '@tokenstep/backend-cpu';
import { chat } from '@tokenstep/chat';
import type { Message } from '@tokenstep/core';
import { generateText, jsonSchema, stepCountIs, tool, type ModelMessage } from 'ai';
import type { ChatCompletionMessageParam } from 'openai/resources';
import { describe, expect, test } from 'vitest';
import { tokenstep } from '../packages/cli/test/tokenstep';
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
  const content = String.raw`<think>
Ask.
</think>
<tool_call>
{"name": "weather", "arguments": {"city": "Zürich,\n \"old\" town", "near": [1, {}]}}
</tool_call>`;
  const expected = keeping.tokenizer.encodeChat(messages.with(1, { role: 'assistant', content }), {
    parseSpecial: true,
  });

  const model = await load(FORGETFUL_TEMPLATE);
  expect(model.tokenizer.encodeChat(messages).length).toBeLessThan(expected.length);
  expect(model.tokenizer.encodeChat(messages, { adapt: true })).toEqual(expected);
  expect((await chat(model, { messages, maxTokens: 1 })).usage.promptTokens).toBe(expected.length);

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
  const source = 'hf:HuggingFaceTB/SmolLM3-3B';
  const load = () => cpu().load(source, { quantize: 'q8_0' });

  test('through the library', async () => {
    await using model = await load();
    const turn = (messages: Message[]) => chat(model, { messages, tools: [weather], seed: 1 });
    const { calls, message } = await turn([question]);
    expect(calls).toMatchObject([{ name: 'weather', arguments: { city: 'Oslo' } }]);
    const answer = await turn([question, message, { role: 'tool', content: RESULT, toolCallId: calls[0].id }]);
    expect(answer).toMatchObject({ calls: [], text: expect.stringContaining('17') });
  });

  test('through the server', async () => {
    const { client } = await serving(await load());
    async function turn(messages: ChatCompletionMessageParam[]) {
      const tools = [{ type: 'function' as const, function: weather }];
      return (await client.chat.completions.create({ model: 'm', messages, tools, seed: 1 })).choices[0];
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
      seed: 1,
      tools: {
        weather: tool({ description: weather.description, inputSchema: jsonSchema(parameters), execute: () => RESULT }),
      },
      stopWhen: stepCountIs(3),
    });
    expect([text.includes('17'), steps.length]).toEqual([true, 2]);
  });

  test('through the command', () => {
    const flags = ['--quantize', 'q8_0', '--tools', JSON.stringify([weather]), '--seed', '1'];
    const { stdout } = tokenstep(['chat', source, ...flags], `${question.content}\n${RESULT}\n`);
    expect(stdout).toMatch(/^\{"name":"weather","arguments":\{"city":"Oslo"\}\}\n[^{]*17/m);
  });
});
