// A scripted model has a token for each byte, so every reply here is split at every byte.
import type { Message, ReplyFormat } from '@tokenstep/core';
import { reply, scriptedBackend } from '@tokenstep/core/testing';
import { describe, expect, test, vi } from 'vitest';
import { thinker } from '../../../test/support/thinker';
import { ask, collect, replyOf, serving, servingScript, streamChat, tokensOf } from './serving';

const parameters = {
  type: 'object',
  properties: { city: { type: 'string', enum: ['Zürich', 'Oslo'] } },
  required: ['city'],
  additionalProperties: false,
};
const tools = ['weather', 'time'].map((name) => ({ type: 'function' as const, function: { name, parameters } }));
const jsonCall = (name: string, city: string) =>
  `<tool_call>\n{"name": "${name}", "arguments": {"city": "${city}"}}\n</tool_call>`;
const both = [
  ['weather', { city: 'Zürich' }],
  ['time', { city: 'Oslo' }],
];

const CASES: { replyFormat: ReplyFormat; said: string; thinking: string; text: string; calls: unknown[] }[] = [
  {
    replyFormat: { toolFormat: 'qwen-json', thinking: 'optional' },
    said: `<think>\nÉh 🤔\n</think>\n\nOne moment.\n${jsonCall('weather', 'Zürich')}\n${jsonCall('time', 'Oslo')}`,
    thinking: 'Éh 🤔',
    text: 'One moment.',
    calls: both,
  },
  {
    replyFormat: { toolFormat: 'qwen-xml', thinking: 'open' },
    said: 'So.\n</think>\n\n<tool_call>\n<function=weather>\n<parameter=city>\nZürich\n</parameter>\n</function>\n</tool_call>',
    thinking: 'So.',
    text: '',
    calls: both.slice(0, 1),
  },
  {
    replyFormat: { toolFormat: 'llama-json', thinking: 'none' },
    said: '{"name": "weather", "parameters": {"city": "Zürich"}}',
    thinking: '',
    text: '',
    calls: both.slice(0, 1),
  },
];

const parsed = (calls: { name: string; arguments: string }[]) =>
  calls.map((call) => [call.name, JSON.parse(call.arguments)]);
const functionsOf = (message: { tool_calls?: object[] }) =>
  parsed((message.tool_calls ?? []).map((call) => (call as { function: never }).function));

describe.each(CASES)('$replyFormat.toolFormat', ({ replyFormat, said, thinking, text, calls }) => {
  // With no drafter each chunk is one token, so the calls arrive in many parts.
  const start = () => servingScript({ script: reply(said) }, { configure: () => ({ replyFormat, drafter: false }) });

  test('thinking, text and calls come apart, whole or streamed', async () => {
    const { client } = await start();
    const [whole] = (await client.chat.completions.create({ ...ask, tools })).choices;
    expect(whole).toMatchObject({ finish_reason: 'tool_calls', message: { content: text || null } });
    expect((whole.message as { reasoning_content?: string }).reasoning_content).toBe(thinking || undefined);
    expect(functionsOf(whole.message)).toEqual(calls);
    expect(new Set(whole.message.tool_calls?.map(({ id }) => id)).size).toBe(calls.length);

    const chunks = await collect(streamChat(client, { tools }));
    const streamed = replyOf(chunks);
    expect({ ...streamed, calls: parsed(streamed.calls) }).toEqual({ thinking, text, calls, finish: 'tool_calls' });
    expect(chunks.filter(({ choices }) => choices[0].delta.tool_calls).length).toBeGreaterThan(5);
    // The client's own accumulator is strict about roles, ids and types.
    expect(functionsOf(await client.chat.completions.stream({ ...ask, tools }).finalMessage())).toEqual(calls);
  });

  test.each(['auto', 'required'])(
    'with tool_choice %s, a stream can be resumed after any event',
    async (tool_choice) => {
      const { client } = await start();
      const body = { tools, tool_choice, seed: 1, return_token_ids: true };
      const chunks = await collect(streamChat(client, body));
      expect(replyOf(chunks).finish).toBe('tool_calls');
      for (let count = 1; count < chunks.length; count++) {
        const received = chunks.slice(0, count);
        const all = [
          ...received,
          ...(await collect(streamChat(client, { ...body, resume: { token_ids: tokensOf(received) } }))),
        ];
        expect([replyOf(all), tokensOf(all)]).toEqual([replyOf(chunks), tokensOf(chunks)]);
      }
    },
  );

  test('a named tool is called, whichever the model wanted', async () => {
    const { client } = await start();
    const tool_choice = { type: 'function' as const, function: { name: 'time' } };
    const { choices } = await client.chat.completions.create({ ...ask, tools, tool_choice, seed: 1, max_tokens: 300 });
    expect(functionsOf(choices[0].message)).toEqual([['time', { city: expect.stringMatching(/^(Zürich|Oslo)$/) }]]);
  });
});

describe('a model that wants to make two calls', () => {
  const said = `${jsonCall('weather', 'Zürich')}\n${jsonCall('time', 'Oslo')}`;
  async function answer(body: object, script = reply(said)) {
    const { client } = await servingScript(
      { script },
      { configure: () => ({ replyFormat: { toolFormat: 'qwen-json' } }) },
    );
    return (await client.chat.completions.create({ ...ask, tools, seed: 1, max_tokens: 200, ...body })).choices[0];
  }

  test('makes one without parallel_tool_calls', async () => {
    expect(functionsOf((await answer({ parallel_tool_calls: false })).message)).toEqual(both.slice(0, 1));
  });

  test("makes none, and writes none, with tool_choice 'none'", async () => {
    const { message } = await answer({ tool_choice: 'none' });
    expect(message.tool_calls).toBeUndefined();
    expect(message.content).not.toContain('<tool_call>');
  });

  test('ends with length if it is cut short', async () => {
    expect((await answer({ max_tokens: 50 })).finish_reason).toBe('length');
  });

  test('refuses a keyword that cannot be enforced only in a strict tool, and otherwise enforces the rest', async () => {
    const script = reply(jsonCall('time', 'Orly'));
    const request = (strict?: boolean) => ({
      tool_choice: 'required',
      tools: [
        {
          type: 'function',
          function: { name: 'time', parameters: { ...parameters, unevaluatedProperties: false }, strict },
        },
      ],
    });
    expect(functionsOf((await answer(request(), script)).message)).toEqual([['time', { city: 'Oslo' }]]);
    await expect(answer(request(true), script)).rejects.toMatchObject({ status: 400, code: 'unsupported_schema' });
  });

  test('keeps to the schema of a strict tool', async () => {
    const script = reply(jsonCall('time', 'Orly'));
    expect(functionsOf((await answer({}, script)).message)).toEqual([['time', { city: 'Orly' }]]);
    const strict = tools.map((tool) => ({ ...tool, function: { ...tool.function, strict: true } }));
    expect(functionsOf((await answer({ tools: strict }, script)).message)).toEqual([['time', { city: 'Oslo' }]]);
  });
});

test('thinking comes before an answer that has a schema', async () => {
  const script = reply('<think>\nCold.\n</think>\n\n{"city": "Oslo"}');
  const { client } = await servingScript({ script }, { configure: () => ({ replyFormat: { thinking: 'optional' } }) });
  const response_format = { type: 'json_schema', json_schema: { name: 'place', schema: parameters } };
  const { thinking, text } = replyOf(await collect(streamChat(client, { response_format, seed: 1 })));
  expect([thinking, JSON.parse(text)]).toEqual(['Cold.', { city: 'Oslo' }]);
});

test('earlier calls, their results and thinking reach the template', async () => {
  const model = await scriptedBackend({ script: reply('Mild.') }).load('any');
  const encodeChat = vi.spyOn(model.tokenizer, 'encodeChat');
  const { client } = await serving(model, { configure: () => ({ replyFormat: { toolFormat: 'qwen-json' } }) });
  const call = { id: 'call_1', type: 'function', function: { name: 'weather', arguments: '{"city":"Oslo"}' } };
  const messages = [
    { role: 'developer', content: ['Be brief.', 'Be kind.'].map((text) => ({ type: 'text', text })) },
    { role: 'assistant', content: null, refusal: null, reasoning_content: 'Hm.', tool_calls: [call] },
    { role: 'tool', content: '12', tool_call_id: 'call_1' },
  ];
  const chunks = await collect(
    streamChat(client, { messages, tools, chat_template_kwargs: { enable_thinking: false } }),
  );
  expect(replyOf(chunks)).toMatchObject({ text: 'Mild.', finish: 'stop' });
  const rendered: Message[] = [
    { role: 'developer', content: 'Be brief.\nBe kind.' },
    {
      role: 'assistant',
      content: '',
      thinking: 'Hm.',
      toolCalls: [{ id: 'call_1', name: 'weather', arguments: { city: 'Oslo' } }],
    },
    { role: 'tool', content: '12', toolCallId: 'call_1' },
  ];
  expect(encodeChat.mock.calls[0]).toMatchObject([
    rendered,
    { tools: tools.map((tool) => tool.function), variables: { enable_thinking: false }, limit: 4096 },
  ]);
});

test('a call that was cut off can be sent back', async () => {
  const { client } = await servingScript({ script: reply(jsonCall('weather', 'Oslo')) });
  const [cut] = (await client.chat.completions.create({ ...ask, tools, max_tokens: 57, temperature: 0 })).choices;
  const [call] = cut.message.tool_calls ?? [];
  expect([cut.finish_reason, call]).toMatchObject(['length', { function: { arguments: '{"city": "Os' } }]);
  const messages = [...ask.messages, cut.message, { role: 'tool' as const, content: 'Again.', tool_call_id: call.id }];
  const [next] = (await client.chat.completions.create({ ...ask, messages, tools, temperature: 0 })).choices;
  expect(functionsOf(next.message)).toEqual([['weather', { city: 'Oslo' }]]);
});

test.each([
  ['none', 0],
  ['minimal', 256],
  ['low', 1024],
])('reasoning_effort %s leaves %i tokens to think in', async (reasoning_effort, length) => {
  const { client } = await serving(await thinker());
  const { thinking, text } = replyOf(await collect(streamChat(client, { reasoning_effort, temperature: 0 })));
  expect([thinking.length, text]).toEqual([length, 'Done.']);
});
