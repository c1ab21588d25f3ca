import { reply, scriptedBackend } from '@tokenstep/core/testing';
import { createProviderRegistry, generateText, isStepCount, Output, streamText, tool } from 'ai-7';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { thinker } from '../../../test/support/thinker';
import { createTokenstep } from '../src';

vi.stubGlobal('AI_SDK_LOG_WARNINGS', false);

const scripted = (text: string) => scriptedBackend({ script: reply(text) }).load('any');
const ask = { prompt: 'Hello', temperature: 0 };

describe.each(['v3', 'v4'] as const)('version 7 of the SDK, with specification %s', (version) => {
  const provide = (it: Awaited<ReturnType<typeof scripted>>, settings = {}) =>
    version === 'v3'
      ? createTokenstep({ models: { it }, settings })('it')
      : createTokenstep({ models: { it }, settings, specificationVersion: version })('it');

  test('streams a call, runs it and sends its result back', async () => {
    const model = await scripted('<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>');
    const encodeChat = vi.spyOn(model.tokenizer, 'encodeChat');
    const tools = {
      weather: tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => ({ city, sky: 'clear' }) }),
    };
    const result = streamText({ ...ask, model: provide(model), tools, stopWhen: isStepCount(2) });
    expect((await result.steps).map(({ toolCalls }) => toolCalls[0].input)).toEqual([
      { city: 'Oslo' },
      { city: 'Oslo' },
    ]);
    expect(encodeChat.mock.lastCall?.[0].at(-1)).toMatchObject({
      role: 'tool',
      content: '{"city":"Oslo","sky":"clear"}',
    });
    expect(await result.warnings).toEqual([]);
  });

  test('keeps to a schema', async () => {
    const output = Output.object({ schema: z.object({ city: z.enum(['Oslo']) }) });
    expect((await generateText({ ...ask, model: provide(await scripted('{"city":"Orly"}')), output })).output).toEqual({
      city: 'Oslo',
    });
  });

  test.each([
    ['provider-default', 7],
    ['none', 0],
    ['minimal', 256],
  ] as const)('reasoning %s leaves %i tokens to think in', async (reasoning, length) => {
    const model = provide(await thinker(), { thinking: { budget: 7 } });
    const { reasoningText = '', text, warnings } = await generateText({ ...ask, model, reasoning });
    expect([reasoningText.length, text, warnings]).toEqual([length, 'Done.', []]);
  });

  test('warns of the settings that it cannot honour', async () => {
    const model = provide(await scripted('Hi.'));
    const { warnings } = await generateText({ ...ask, model, reasoning: 'high', headers: { 'x-team': 'a' } });
    expect(warnings).toMatchObject(['reasoning', 'headers'].map((feature) => ({ type: 'unsupported', feature })));
  });
});

test('a provider of specification v4 goes into a registry', async () => {
  const tokenstep = createTokenstep({ models: { it: await scripted('Hi.') }, specificationVersion: 'v4' });
  expect(tokenstep('it').specificationVersion).toBe('v4');
  const model = createProviderRegistry({ tokenstep }).languageModel('tokenstep:it');
  expect((await generateText({ ...ask, model })).text).toBe('Hi.');
  expect(() => createTokenstep({ models: {}, specificationVersion: 'v2' as 'v3' })).toThrow(/specificationVersion/);
});
