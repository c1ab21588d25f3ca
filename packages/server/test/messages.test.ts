import Anthropic from '@anthropic-ai/sdk';
import type { Model } from '@tokenstep/core';
import { reply, scriptedBackend } from '@tokenstep/core/testing';
import type { HandlerOptions } from '@tokenstep/server';
import { expect, test } from 'vitest';
import { thinker } from '../../../test/support/thinker';
import { agentModel, parameters, QUESTION, SECOND_PROMPT } from './agent-model';
import { serving, user } from './serving';

const tools = [{ name: 'weather', input_schema: parameters }];
const ask = { model: 'm', max_tokens: 1024, messages: user(QUESTION) };
const scripted = (text: string) => scriptedBackend({ script: reply(text) }).load('any');

async function start(model: Model, options?: Partial<HandlerOptions>) {
  const { url } = await serving(model, options);
  return new Anthropic({ baseURL: url, apiKey: 'none', authToken: null, maxRetries: 0 }).messages;
}

test('a message has its thinking, text and call as blocks, whole or streamed', async () => {
  const messages = await start((await agentModel()).model);
  const { input_tokens: total } = await messages.countTokens({ model: 'm', messages: ask.messages, tools });
  const content = [
    { type: 'thinking', thinking: 'Look it up 🤔', signature: expect.stringMatching(/./) },
    { type: 'text', text: 'One moment.' },
    { type: 'tool_use', name: 'weather', input: { city: 'Zürich' } },
  ];
  expect(await messages.create({ ...ask, tools })).toMatchObject({
    content,
    stop_reason: 'tool_use',
    usage: { input_tokens: total, cache_read_input_tokens: 0 },
  });
  const streamed = await messages.stream({ ...ask, tools }).finalMessage();
  expect(streamed).toMatchObject({ content, stop_reason: 'tool_use' });
  expect(streamed.usage.input_tokens).toBeLessThanOrEqual(32);
  expect(streamed.usage.cache_read_input_tokens).toBe(total - streamed.usage.input_tokens);
});

test('thinking that is omitted still goes back to the model', async () => {
  const { model, lastPrompt } = await agentModel();
  const messages = await start(model);
  const { content } = await messages
    .stream({ ...ask, tools, thinking: { type: 'adaptive', display: 'omitted' } })
    .finalMessage();
  expect(content[0]).toMatchObject({ type: 'thinking', thinking: '' });
  const [{ id }] = content.filter((block) => block.type === 'tool_use');
  const result = { type: 'tool_result' as const, tool_use_id: id, content: '17 degrees in Zürich' };
  await messages.create({
    ...ask,
    tools,
    messages: [...ask.messages, { role: 'assistant', content }, { role: 'user', content: [result] }],
  });
  expect(lastPrompt().slice(-SECOND_PROMPT.length)).toBe(SECOND_PROMPT);
});

test.each<[Partial<Anthropic.MessageCreateParamsNonStreaming>, number]>([
  [{ thinking: { type: 'disabled' } }, 0],
  [{ thinking: { type: 'enabled', budget_tokens: 10 } }, 10],
  [{ thinking: { type: 'adaptive' }, output_config: { effort: 'low' }, max_tokens: 2000 }, 1024],
])('%j leaves %i tokens to think in', async (request, length) => {
  const { content } = await (await start(await thinker())).create({ ...ask, ...request });
  expect(content.find((block) => block.type === 'thinking')?.thinking.length ?? 0).toBe(length);
  expect(content.at(-1)).toEqual({ type: 'text', text: 'Done.' });
});

test.each<[object, string, string, string | null]>([
  [{}, 'One, two.', 'end_turn', null],
  [{ max_tokens: 2 }, 'On', 'max_tokens', null],
  [{ stop_sequences: [', '] }, 'One', 'stop_sequence', ', '],
  [{ stop_sequences: ['O'] }, '', 'stop_sequence', 'O'],
  [{ messages: [...ask.messages, { role: 'assistant', content: 'One,' }] }, ' two.', 'end_turn', null],
  [{ messages: user('a'.repeat(4096 - 'user: \nassistant: On'.length)) }, 'On', 'model_context_window_exceeded', null],
])('case %# of how a message ends', async (request, text, stop_reason, stop_sequence) => {
  const message = await (await start(await scripted('One, two.'))).create({ ...ask, ...request });
  expect(message).toMatchObject({ content: [{ type: 'text', text }], stop_reason, stop_sequence });
});

test('a named tool is called, whichever the model wanted', async () => {
  const messages = await start((await agentModel()).model);
  const clock = { name: 'clock', input_schema: { type: 'object' as const, additionalProperties: false } };
  const { content } = await messages.create({
    ...ask,
    tools: [...tools, clock],
    tool_choice: { type: 'tool', name: 'clock' },
  });
  expect(content.at(-1)).toMatchObject({ type: 'tool_use', name: 'clock' });
});

test('a conversation that is too long can still be counted', async () => {
  const messages = await start(await scripted(''));
  const { input_tokens } = await messages.countTokens({ model: 'm', messages: user('a'.repeat(5000)) });
  expect(input_tokens).toBe(5000 + 'user: \nassistant: '.length);
});

test('what a coding agent adds to a request is accepted', async () => {
  const cache_control = { type: 'ephemeral' as const };
  const request = {
    ...ask,
    system: [{ type: 'text' as const, text: 'Be brief.', cache_control }],
    metadata: { user_id: 'u' },
    context_management: { edits: [{ type: 'clear_thinking_20251015', keep: 'all' }] },
  };
  expect((await (await start(await scripted('Hi.'))).create(request)).content).toEqual([{ type: 'text', text: 'Hi.' }]);
});

const format = { type: 'json_schema', schema: parameters };

test.each<[number, string, string, object]>([
  [404, 'not_found_error', "no model 'other'", { model: 'other' }],
  [400, 'invalid_request_error', 'prompt is too long', { messages: user('a'.repeat(5000)) }],
  [400, 'invalid_request_error', 'tools[0].type', { tools: [{ type: 'web_search_20250305', name: 'web_search' }] }],
  [
    400,
    'invalid_request_error',
    'messages[0].content[0].type',
    { messages: [{ role: 'user', content: [{ type: 'image' }] }] },
  ],
  [400, 'invalid_request_error', 'mcp_servers', { mcp_servers: [] }],
  [
    400,
    'invalid_request_error',
    'context_management',
    { context_management: { edits: [{ type: 'clear_tool_uses_20250919' }] } },
  ],
  [
    400,
    'invalid_request_error',
    'cannot continue',
    { messages: [...ask.messages, { role: 'assistant', content: '{' }], output_config: { format } },
  ],
])("a %i has Anthropic's shape, %s, and says '%s'", async (status, type, words, body) => {
  const error = { type: 'error', error: { type, message: expect.stringContaining(words) } };
  await expect((await start(await scripted(''))).create({ ...ask, ...body })).rejects.toMatchObject({ status, error });
});

test('a wrong key is an authentication error', async () => {
  const failure = (await start(await scripted(''), { apiKey: 'sesame' })).create(ask);
  await expect(failure).rejects.toBeInstanceOf(Anthropic.AuthenticationError);
  await expect(failure).rejects.toMatchObject({ error: { error: { type: 'authentication_error' } } });
});
