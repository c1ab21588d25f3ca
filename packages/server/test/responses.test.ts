import type OpenAI from 'openai';
import { expect, test } from 'vitest';
import { thinker } from '../../../test/support/thinker';
import { pack } from '../src/packed';
import { agentModel, ANSWER, parameters, QUESTION, SECOND_PROMPT } from './agent-model';
import { collect, gate, serving, servingScript } from './serving';

const tools = [{ type: 'function' as const, name: 'weather', parameters, strict: false }];
const ask = { model: 'm', input: QUESTION, tools, temperature: 0 };
const refer = (id = '') => ({ type: 'item_reference' as const, id });
const start = async () => serving((await agentModel()).model);

test('a response has its thinking, text and call as items, and counts their tokens', async () => {
  const response = await (await start()).client.responses.create(ask);
  expect(response).toMatchObject({
    object: 'response',
    status: 'completed',
    output: [
      { type: 'reasoning', summary: [{ type: 'summary_text', text: 'Look it up 🤔' }] },
      {
        type: 'message',
        role: 'assistant',
        status: 'completed',
        content: [{ type: 'output_text', text: 'One moment.' }],
      },
      { type: 'function_call', name: 'weather', status: 'completed' },
    ],
    usage: { output_tokens_details: { reasoning_tokens: Buffer.byteLength('Look it up 🤔') } },
  });
});

test("a stream's events come in OpenAI's order, numbered, and each item keeps its id", async () => {
  const events = await collect((await start()).client.responses.create({ ...ask, stream: true, store: false }));
  const names = events.map(({ type }) => type.slice('response.'.length));
  const item = (...inner: string[]) => ['output_item.added', ...inner, 'output_item.done'];
  expect(names.filter((name, at) => name !== names[at - 1])).toEqual([
    ...['created', 'in_progress'],
    ...item(...['part.added', 'text.delta', 'text.done', 'part.done'].map((name) => `reasoning_summary_${name}`)),
    ...item('content_part.added', 'output_text.delta', 'output_text.done', 'content_part.done'),
    ...item('function_call_arguments.delta', 'function_call_arguments.done'),
    'completed',
  ]);
  expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
  const { output } = (events.at(-1) as OpenAI.Responses.ResponseCompletedEvent).response;
  for (const event of events) if ('item_id' in event) expect(event.item_id).toBe(output[event.output_index].id);
});

test.each([false, true])('another server can go on from the ids alone, with stream %s', async (stream) => {
  const { responses } = (await start()).client;
  const { output }: OpenAI.Responses.Response = await (stream
    ? responses.stream(ask).finalResponse()
    : responses.create(ask));
  const [{ call_id }] = output.filter((item) => item.type === 'function_call');
  const { model, lastPrompt } = await agentModel();
  const { client } = await serving(model);
  const input: OpenAI.Responses.ResponseInput = [
    { role: 'user', content: QUESTION },
    ...output.map(({ id }) => refer(id)),
    { type: 'function_call_output', call_id, output: '17 degrees in Zürich' },
  ];
  expect((await client.responses.create({ ...ask, input })).output_text).toBe(ANSWER);
  expect(lastPrompt().slice(-SECOND_PROMPT.length)).toBe(SECOND_PROMPT);
});

test('a response that runs out of tokens is incomplete, and so is the item that was cut', async () => {
  const { client } = await start();
  const response = await client.responses.stream({ ...ask, max_output_tokens: 30, store: false }).finalResponse();
  expect(response).toMatchObject({
    status: 'incomplete',
    incomplete_details: { reason: 'max_output_tokens' },
    output: [{ status: 'completed' }, { type: 'message', status: 'incomplete' }],
  });
});

test('an effort is a budget for thinking', async () => {
  const { client } = await serving(await thinker());
  const { usage, output_text } = await client.responses.create({ ...ask, tools: [], reasoning: { effort: 'minimal' } });
  expect([usage?.output_tokens_details.reasoning_tokens, output_text]).toEqual([256, 'Done.']);
});

test("truncation 'auto' drops the oldest turns of a conversation that is too long", async () => {
  const { client } = await servingScript({ contextLength: 64 });
  const input = ['a'.repeat(100), 'b', 'c'].map(
    (content, at) => ({ role: at === 1 ? 'assistant' : 'user', content }) as const,
  );
  const request = { model: 'm', input, max_output_tokens: 1 };
  await expect(client.responses.create(request)).rejects.toMatchObject({
    code: 'context_length_exceeded',
    param: 'input',
  });
  const { usage } = await client.responses.create({ ...request, truncation: 'auto' });
  expect(usage?.input_tokens).toBe('user: c\nassistant: '.length);
});

const holding = (item: unknown) => refer(pack('msg', JSON.stringify(item)));
const said = { type: 'message', role: 'assistant', content: 'a' };
const deep = `${'{"a":'.repeat(40)}1${'}'.repeat(40)}`;

test.each<[string, string, object]>([
  ['unsupported_parameter', 'previous_response_id', { previous_response_id: 'resp_1', input: undefined }],
  ['unsupported_parameter', 'conversation', { conversation: 'conv_1' }],
  ['unsupported_parameter', 'background', { background: true }],
  ['unsupported_parameter', 'top_logprobs', { top_logprobs: 2 }],
  ['invalid_value', 'include[0]', { include: ['message.output_text.logprobs'] }],
  ['invalid_value', 'input[0].content[0].type', { input: [{ role: 'user', content: [{ type: 'input_image' }] }] }],
  ['invalid_value', 'input[0].type', { input: [{ type: 'web_search_call' }] }],
  ['invalid_value', 'tool_choice', { tool_choice: { type: 'function', name: 'other' } }],
  ['item_not_found', 'input[0].id', { input: [refer('msg_0123')] }],
  ['item_not_found', 'input[0].id', { input: [refer(holding(said).id.slice(0, -5))] }],
  ['item_not_found', 'input[0].id', { input: [holding({ ...said, role: 'system' })] }],
  ['item_not_found', 'input[0].id', { input: [holding([['msg_1', holding(said)]])] }],
  ['invalid_value', 'input[2].id', { input: [holding([['msg_1', said]]), refer('msg_1'), refer('msg_1')] }],
  [
    'schema_too_deep',
    'input[0].arguments',
    { input: [holding({ type: 'function_call', call_id: 'c', name: 'f', arguments: deep })] },
  ],
])('%s is given for %s, and nothing is computed', async (code, param, body) => {
  const batches = gate();
  const { client } = await servingScript(batches);
  await expect(client.responses.create({ ...ask, ...body })).rejects.toMatchObject({ status: 400, code, param });
  expect(batches.batches).toBe(0);
});

test('a hosted tool is refused by its name', async () => {
  const { client } = await servingScript();
  await expect(client.responses.create({ ...ask, tools: [{ type: 'web_search' }] })).rejects.toThrow(
    /tools\[0\].*'web_search'/,
  );
});
