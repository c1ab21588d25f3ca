import { cpu } from '@tokenstep/backend-cpu';
import { generate, type Message, type Model } from '@tokenstep/core';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { grammarUsage } from '@tokenstep/grammar';
import { createSampler } from '@tokenstep/sampler';
import { lookupDrafter } from '@tokenstep/speculative';
import { createProviderRegistry, generateText, Output, stepCountIs, streamText, tool } from 'ai';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { needsRealModels } from '../../../test/support/real';
import { SMOLLM2 } from '../../../test/support/sources';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';
import { createTokenstep, type ModelSettings } from '../src';

const provide = (model: Model, settings?: ModelSettings) => createTokenstep({ models: { it: model } })('it', settings);
const scripted = (options?: ScriptedOptions) => scriptedBackend(options).load('any');

async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

const inputSchema = z.object({ city: z.string().max(12), days: z.int().min(1).max(9) });
const weather = tool({ description: 'The forecast', inputSchema, execute: ({ city }) => ({ city, sky: 'clear' }) });
const input = { city: 'Zürich', days: 2 };

const CALLS = {
  'qwen-json': '<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich", "days": 2}}\n</tool_call>',
  'qwen-xml':
    '<tool_call>\n<function=weather>\n<parameter=city>\nZürich\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>',
  'llama-json': '{"name": "weather", "parameters": {"city": "Zürich", "days": 2}}',
};

describe.each(Object.keys(CALLS) as (keyof typeof CALLS)[])('%s, a byte at a time', (toolFormat) => {
  const format = { toolFormat, thinking: 'optional' } as const;

  test.each(['generate', 'stream'])('%s thinks, calls a tool, and answers from its result', async (how) => {
    const [calling, answering] = [reply(`<think>\nI’ll ask.\n</think>\n\n${CALLS[toolFormat]}`), reply('It is clear.')];
    const model = await scripted({
      script: (history) => (Buffer.from(history).includes('tool: ') ? answering : calling)(history),
    });
    const encodeChat = vi.fn(model.tokenizer.encodeChat);
    const watched = Object.create(model, { tokenizer: { value: { ...model.tokenizer, encodeChat } } });
    watched.createSequence = model.createSequence.bind(model);
    const call = {
      model: provide(watched, { format }),
      prompt: 'Weather?',
      tools: { weather },
      temperature: 0,
      stopWhen: stepCountIs(3),
    };

    const result = how === 'stream' ? streamText(call) : await generateText(call);
    if ('fullStream' in result) {
      const parts = await collect(result.fullStream);
      const deltas = parts.flatMap((part) => (part.type === 'tool-input-delta' ? part.delta : []));
      expect([deltas.length > 5, JSON.parse(deltas.join(''))]).toEqual([true, input]);
    }
    const [first, second] = await result.steps;
    expect(first).toMatchObject({
      text: '',
      reasoningText: 'I’ll ask.',
      finishReason: 'tool-calls',
      toolCalls: [{ toolName: 'weather', input }],
    });
    expect(first.usage.outputTokenDetails.reasoningTokens).toBe(Buffer.byteLength('<think>\nI’ll ask.'));
    expect(second).toMatchObject({ text: 'It is clear.', finishReason: 'stop' });

    const { toolCallId: id } = first.toolCalls[0];
    const [messages, options] = encodeChat.mock.lastCall ?? [[]];
    expect(messages.slice(1)).toEqual<Message[]>([
      { role: 'assistant', content: '', thinking: 'I’ll ask.', toolCalls: [{ id, name: 'weather', arguments: input }] },
      { role: 'tool', name: 'weather', toolCallId: id, content: '{"city":"Zürich","sky":"clear"}' },
    ]);
    expect(options?.tools).toMatchObject([
      { name: 'weather', description: 'The forecast', parameters: { type: 'object' } },
    ]);
  });
});

describe('on a scripted model', () => {
  const format = { toolFormat: 'qwen-json', thinking: 'none' } as const;

  test('only a strict tool is refused for a keyword that cannot be enforced', async () => {
    const script = reply('<tool_call>\n{"name": "echo", "arguments": {"word": "aa"}}\n</tool_call>');
    const echo = tool({ inputSchema: z.object({ word: z.string().regex(/(a)\1/) }) });
    const call = {
      model: provide(await scripted({ script }), { format }),
      prompt: 'Hi',
      temperature: 0,
      toolChoice: 'required' as const,
    };
    expect((await generateText({ ...call, tools: { echo } })).toolCalls).toMatchObject([{ input: { word: 'aa' } }]);
    await expect(generateText({ ...call, tools: { echo: { ...echo, strict: true } } })).rejects.toMatchObject({
      code: 'UNSUPPORTED_SCHEMA',
    });
  });

  test('a call that is cut short is invalid, and a strict tool or a choice of none changes what is read', async () => {
    const model = provide(await scripted({ script: reply(CALLS['qwen-json'].replace('2', '0')) }), { format });
    const call = { model, prompt: 'Weather?', tools: { weather }, temperature: 0 };
    const cut = await generateText({ ...call, maxOutputTokens: 55 });
    expect(cut).toMatchObject({ finishReason: 'length', toolCalls: [{ toolName: 'weather', invalid: true }] });
    expect((await generateText(call)).toolCalls).toMatchObject([{ invalid: true }]);
    const strict = await generateText({ ...call, tools: { weather: { ...weather, strict: true } } });
    expect(strict.toolResults).toHaveLength(1);
    expect(await generateText({ ...call, toolChoice: 'none' })).toMatchObject({
      toolCalls: [],
      text: expect.stringContaining('<tool_call>'),
    });
  });

  test("settings reach the sampler, a call's win, and the seed that is reported repeats the text", async () => {
    const noisy = await scripted();
    const model = provide(noisy, { sampling: { minP: 0.2, temperature: 9, minTokens: 20 }, drafter: lookupDrafter() });
    const sampling = { temperature: 0.7, topK: 30, topP: 0.9, frequencyPenalty: 1, presencePenalty: 0.5 };
    const { text, providerMetadata } = await generateText({ model, prompt: 'Hi', maxOutputTokens: 20, ...sampling });
    const seed = providerMetadata?.tokenstep.seed as number;
    const sampler = createSampler({ ...sampling, minP: 0.2, minTokens: 20, penalizePrompt: false, seed });
    const direct = await generate(noisy, { messages: [{ role: 'user', content: 'Hi' }], maxTokens: 20, sampler });
    expect(text).toBe(direct.text);
    expect(await streamText({ model, prompt: 'Hi', maxOutputTokens: 20, ...sampling, seed }).text).toBe(text);
  });

  test.each(['abort', 'cancel'])('%s in mid-stream frees the sequence and the grammar', async (how) => {
    const model = await scripted({ script: () => 0x61 });
    const abort = new AbortController();
    const { stream } = await provide(model).doStream({
      prompt: [{ role: 'user', content: [{ type: 'text', text: 'Hi' }] }],
      responseFormat: { type: 'json', schema: { type: 'string' } },
      temperature: 0,
      abortSignal: abort.signal,
    });
    const reader = stream.getReader();
    for (let count = 0; count < 6; count++) await reader.read();
    const held = async () => [Math.sign(model.cacheUsage().pages), (await grammarUsage(model)).matchers];
    expect(await held()).toEqual([1, 1]);
    if (how === 'cancel') await reader.cancel();
    else abort.abort();
    await vi.waitFor(async () => expect(await held()).toEqual([0, 0]));
  });

  test('what cannot be done is refused or warned of', async () => {
    const tokenstep = createTokenstep({ models: { it: await scripted({ contextLength: 64 }) } });
    const model = createProviderRegistry({ tokenstep }).languageModel('tokenstep:it');
    expect(() => tokenstep.languageModel('toString')).toThrow('No such languageModel');
    expect(() => tokenstep.embeddingModel('other')).toThrow('No such embeddingModel');
    const content = [{ type: 'image' as const, image: Uint8Array.of(1), mediaType: 'image/png' }];
    await expect(generateText({ model, messages: [{ role: 'user', content }] })).rejects.toThrow('files (image/png)');
    const output = Output.object({ schema: z.object({ a: z.string().regex(/(a)\1/) }) });
    const quiet = tokenstep('it', { describeSchema: false });
    await expect(generateText({ model: quiet, prompt: 'Hi', output })).rejects.toMatchObject({
      code: 'UNSUPPORTED_SCHEMA',
    });

    const onError = vi.fn();
    await streamText({ model, prompt: 'long '.repeat(20), onError }).consumeStream();
    expect(onError).toHaveBeenCalledWith({ error: expect.objectContaining({ code: 'CONTEXT_OVERFLOW' }) });
    const { warnings } = await model.doGenerate({
      prompt: [],
      maxOutputTokens: 1,
      tools: [{ type: 'provider', id: 'a.b', name: 'b', args: {} }],
    });
    expect(warnings).toEqual([{ type: 'unsupported', feature: "the provider's tool a.b" }]);
  });
});

describe('on SmolLM2', () => {
  needsRealModels();
  let loading: Promise<Model> | undefined;
  const load = () => (loading ??= cpu().load(SMOLLM2, { quantize: 'q8_0', chatTemplate: TOOL_TEMPLATES['qwen-json'] }));
  afterAll(async () => (await loading)?.dispose());
  const prompt = 'What is the capital of France?';

  test('generateText and streamText agree with the loop, and count cached tokens', async () => {
    const smol = await load();
    const call = { model: provide(smol), prompt, temperature: 0, maxOutputTokens: 16, stopSequences: ['.'] };
    const direct = await generate(smol, { messages: [{ role: 'user', content: prompt }], maxTokens: 16, stop: '.' });
    expect(direct.text).toContain('Paris');
    const { promptTokens: inputTokens, completionTokens: outputTokens } = direct.usage;
    expect(await generateText(call)).toMatchObject({
      text: direct.text,
      finishReason: 'stop',
      usage: { inputTokens, outputTokens },
    });

    const long = { ...call, system: 'Be brief. '.repeat(20), maxOutputTokens: 3 };
    const [cold, warm] = [await generateText(long), streamText(long)];
    const pieces = await collect(warm.textStream);
    expect([pieces.length, pieces.join(''), await warm.finishReason]).toEqual([3, cold.text, 'length']);
    expect(cold.usage.inputTokenDetails.cacheReadTokens).toBe(0);
    expect((await warm.usage).inputTokenDetails.cacheReadTokens).toBeGreaterThan(0);
  });

  test('structured output, whole and streamed', async () => {
    const call = { model: provide(await load()), prompt, temperature: 0 };
    const output = Output.object({
      schema: z.object({ capital: z.enum(['Rome', 'Paris', 'Oslo']), big: z.boolean() }),
    });
    const whole = await generateText({ ...call, output });
    expect(whole.output).toEqual({ capital: 'Paris', big: expect.any(Boolean) });
    const partials = await collect(streamText({ ...call, output }).partialOutputStream);
    expect([partials.length > 1, partials.at(-1)]).toEqual([true, whole.output]);
    expect((await generateText({ ...call, output: Output.choice({ options: ['Rome', 'Paris'] }) })).output).toBe(
      'Paris',
    );
  });

  test('a tool choice is enforced', async () => {
    const tools = { weather, time: tool({ inputSchema: z.object({}), execute: () => 'noon' }) };
    const model = provide(await load(), { parallelCalls: false });
    const call = { model, prompt: 'What is the weather in Paris?', tools, temperature: 0 };
    const named = await generateText({ ...call, toolChoice: { type: 'tool', toolName: 'weather' } });
    expect(named).toMatchObject({ finishReason: 'tool-calls', toolResults: [{ output: { city: 'Paris' } }] });
    expect(await streamText({ ...call, toolChoice: 'required' }).toolResults).toHaveLength(1);
  });

  test('an abort ends both calls, and frees the sequence', async () => {
    const smol = await load();
    const aborting = (abort = new AbortController()) => ({
      model: provide(smol, { hooks: [{ onToken: ({ index }) => void (index === 2 && abort.abort()) }] }),
      prompt: 'Tell me a long story.',
      temperature: 0,
      abortSignal: abort.signal,
    });
    await expect(generateText(aborting())).rejects.toMatchObject({ name: 'AbortError' });
    expect((await collect(streamText(aborting()).fullStream)).at(-1)).toMatchObject({ type: 'abort' });
    await vi.waitFor(() => expect(smol.cacheUsage().pages).toBe(0));
  });
});

test.each([
  [undefined, true],
  [false as const, false],
])('with the drafter %s, drafting is %s', async (drafter, drafts) => {
  const prompt = 'one two three four five';
  const model = await scripted({ script: reply(prompt) });
  const { text } = await generateText({ model: provide(model, { drafter, draftLength: 4 }), prompt, temperature: 0 });
  expect(text).toBe(prompt);
  expect(model.counters().steps < prompt.length).toBe(drafts);
});
