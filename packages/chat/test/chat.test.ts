import { createSession, generate, type Message, type Model } from '@tokenstep/core';
import { reply, scriptedBackend } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { describe, expect, expectTypeOf, test } from 'vitest';
import { z } from 'zod';
import { expectError } from '../../../test/support/errors';
import { templateModel } from '../../../test/support/template-model';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';
import { chat, prepareChat, samplingFor, type ChatRequest } from '../src';

const question = { role: 'user', content: 'Warm?' };
const ask = { messages: [question], temperature: 0 };
const parameters = { type: 'object', properties: { city: { enum: ['Oslo'] } }, required: ['city'] };
const tools = [{ name: 'weather', description: 'The forecast', parameters }];
const CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>';

const saying = (text: string) => templateModel(TOOL_TEMPLATES['qwen-json'], { script: reply(text, 'assistant\n') });

async function promptOf(model: Model, request: ChatRequest) {
  using prepared = await prepareChat(model, request);
  return model.tokenizer.decode(prepared.options.prompt);
}

describe('tools', () => {
  test('a reply is ready to send back, and its calls are numbered through the conversation', async () => {
    const model = await saying(`One moment.\n${CALL}`);
    const first = await chat(model, { ...ask, tools });
    const toolCalls = [{ id: 'call_0', name: 'weather', arguments: { city: 'Oslo' } }];
    expect(first.message).toEqual({ role: 'assistant', content: 'One moment.', toolCalls });
    const messages = [question, first.message, { role: 'tool', content: '17', toolCallId: 'call_0' }];
    expect(await promptOf(model, { messages, tools })).toContain(`One moment.${CALL}<|im_end|>\n<|im_start|>tool\n17`);
    expect((await chat(model, { ...ask, messages, tools })).calls[0].id).toBe('call_1');
  });

  test('wherever a reply is cut off, it can be sent back', async () => {
    const model = await saying(CALL);
    for (let maxTokens = 0; maxTokens <= CALL.length; maxTokens++) {
      const { message, text, calls } = await chat(model, { ...ask, tools, maxTokens });
      expect(calls.length > 0 || text === CALL.slice(0, maxTokens)).toBe(true);
      expect(await promptOf(model, { messages: [question, message, question], tools })).toMatch(/assistant\n$/);
    }
  });

  test('a model that knows no tools is told of them, and held to their schemas', async () => {
    const model = await scriptedBackend({ script: reply(CALL.replace('Oslo', 'Orly')) }).load('any');
    expect(await promptOf(model, { ...ask, tools })).toMatch(/^system: .*"The forecast".*<tool_call>/s);
    expect(model.tokenizer.decode(model.tokenizer.encodeChat([question], { tools }))).toContain('The forecast');
    expect((await chat(model, { ...ask, tools })).calls).toMatchObject([{ arguments: { city: 'Oslo' } }]);
  });

  test('tools on which the template fails are described as for a model that knows none', async () => {
    const picky = "{{ raise_exception('No') if tools and tools[0].function.name == 'odd' }}";
    const model = await templateModel(picky + TOOL_TEMPLATES['qwen-xml']);
    const formatOf = async (name: string) =>
      (await prepareChat(model, { ...ask, tools: [{ name }] })).format.toolFormat;
    expect([await formatOf('plain'), await formatOf('odd')]).toEqual(['qwen-xml', 'generic']);
  });

  test("Zod's schemas, OpenAI's wrapper and MCP's name give one prompt", async () => {
    const model = await saying('');
    const schema = z.object({ city: z.string() });
    const forms = [
      { name: 'f', parameters: schema },
      { name: 'f', inputSchema: schema },
      { type: 'function' as const, function: { name: 'f', parameters: schema } },
    ];
    const prompts = await Promise.all(forms.map((tool) => promptOf(model, { ...ask, tools: [tool] })));
    expect(new Set(prompts).size).toBe(1);
    expect(prompts[0]).toContain('"city": {"type": "string"}');
  });

  test('the choice is kept to', async () => {
    const callsOf = async (text: string, more: Partial<ChatRequest>) =>
      (await chat(await saying(text), { ...ask, tools, maxTokens: 200, ...more })).calls.length;
    expect(await callsOf(`${CALL}\n${CALL}`, {})).toBe(2);
    expect(await callsOf(`${CALL}\n${CALL}`, { parallelCalls: false })).toBe(1);
    expect(await callsOf(CALL, { toolChoice: 'none' })).toBe(0);
    expect(await callsOf('No.', { toolChoice: { name: 'weather' } })).toBe(1);
  });

  test("a syntax of the user's own is described, enforced and read", async () => {
    const toolFormat = { start: '<do>', call: '$name($arguments)', arguments: 'python', end: '</do>' } as const;
    const model = await scriptedBackend({ script: reply("<do>weather(city='Oslo')</do>") }).load('any');
    const request = { ...ask, tools, toolChoice: 'required', format: { toolFormat } } as const;
    expect(await promptOf(model, request)).toContain('<do>tool_name(parameter_name="value")</do>');
    expect((await chat(model, request)).calls).toMatchObject([{ arguments: { city: 'Oslo' } }]);
  });
});

describe('a schema', () => {
  const schema = z.object({ city: z.string() });

  test('types the value, and is given in the prompt unless that is turned off', async () => {
    const model = await saying('{"city": "Oslo"}');
    const { value } = await chat(model, { ...ask, schema });
    expectTypeOf(value).toEqualTypeOf<{ city: string } | undefined>();
    expect(value).toEqual({ city: 'Oslo' });
    expect(await promptOf(model, { ...ask, schema })).toContain('"city"');
    expect(await promptOf(model, { ...ask, schema, describeSchema: false })).not.toContain('"city"');
  });

  test.each([
    ['{"city": "Os', '{"city": "Oslo"}', { schema, maxTokens: 12 }],
    ['12', '123', { schema: { type: 'integer' }, maxTokens: 2 }],
    ['"a"', '"a"', { schema: z.string().refine((text) => text !== 'a') }],
  ])('%s has no value, and keeps its text', async (text, said, more) => {
    const answer = await chat(await saying(said), { ...ask, ...more });
    expect([answer.text, answer.value, answer.valueError?.code]).toEqual([text, undefined, 'INVALID_OUTPUT']);
  });
});

describe("the model's own settings", () => {
  const sampling = { temperature: 0.6, topK: 5, repeatPenalty: 1.5 };
  const load = () => templateModel(TOOL_TEMPLATES['qwen-json'], {}, { sampling });
  const request = { messages: [question], maxTokens: 30, seed: 2, ignoreEos: true };

  test('are used wherever the caller gives none, and never by generate', async () => {
    const model = await load();
    const tokensWith = async (options?: object) =>
      (await generate(model, { ...request, sampler: options && createSampler(options) })).tokens;
    expect((await chat(model, request)).tokens).toEqual(await tokensWith(sampling));
    expect((await chat(model, { ...request, topK: 50 })).tokens).toEqual(await tokensWith({ ...sampling, topK: 50 }));
    expect(await tokensWith()).toEqual(await tokensWith({ temperature: 0 }));
    expect(await tokensWith()).not.toEqual(await tokensWith(sampling));
  });

  test('are a temperature of 1 if there are none', async () => {
    expect(samplingFor(await saying(''), { topK: undefined })).toEqual({ temperature: 1 });
  });
});

test('a session is reused from turn to turn, and a failure leaves it as it was', async () => {
  using session = createSession(await saying('Yes.'));
  const first = await chat(session, ask);
  const messages: Message[] = [question, first.message, question];
  const before = session.tokens;
  const onChunk = () => Promise.reject(new Error('Gone'));
  await expect(chat(session, { ...ask, messages, onChunk })).rejects.toThrow('Gone');
  expect(session.tokens).toEqual(before);
  expect((await chat(session, { ...ask, messages })).usage.reusedTokens).toBeGreaterThan(first.usage.promptTokens);
});

test('minTokens holds with a sampler of your own, and without one', async () => {
  const model = await saying('Yes');
  for (const sampling of [{ temperature: 0 }, { sampler: createSampler({ temperature: 0 }) }]) {
    const { usage } = await chat(model, { messages: [question], minTokens: 5, maxTokens: 5, ...sampling });
    expect(usage.completionTokens).toBe(5);
  }
});

test.each([
  [{ max_tokens: 1 }, 'use maxTokens'],
  [{ prompt: 'Hi' }, 'prompt'],
  [{ tokenHealing: true }, 'tokenHealing'],
  [{ sequence: {} }, 'a session used in its place'],
  [{ messages: 'Hi' }, 'messages'],
  [{ messages: [null] }, 'messages[0]'],
  [{ messages: [null], schema: {} }, 'messages[0]'],
  [{ tools: {} }, 'tools'],
  [{ tools: [null] }, 'tools[0].name'],
  [{ tools: [...tools, ...tools] }, 'tools[1].name'],
  [{ tools: [{ name: 'f', parameters: [] }] }, 'tools[0].parameters'],
  [{ tools, toolChoice: 'any' }, 'toolChoice'],
  [{ tools, toolChoice: null }, 'toolChoice'],
  [{ toolChoice: 'required' }, 'tools.length'],
  [{ format: { toolFormat: 'xml' } }, 'format.toolFormat'],
  [{ sampler: createSampler() }, 'temperature would have no effect'],
])('bad request %# is refused', async (more, message) => {
  await expectError(chat(await saying(''), { ...ask, ...(more as object) }), 'INVALID_ARGUMENT', message);
});
