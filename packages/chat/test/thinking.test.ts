import { createSession, type Drafter } from '@tokenstep/core';
import { reply } from '@tokenstep/core/testing';
import { lookupDrafter } from '@tokenstep/speculative';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { templateModel } from '../../../test/support/template-model';
import { thinker } from '../../../test/support/thinker';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';
import { chat, prepareChat, streamChat, type ChatRequest } from '../src';

const messages = [{ role: 'user', content: 'Why?' }];
const ask = { messages, temperature: 0, maxTokens: 200 };

test('with no budget, a model thinks for as long as it likes', async () => {
  const reply = await chat(await thinker(), ask);
  expect([reply.thinking.length, reply.text, reply.finishReason]).toEqual([200, '', 'length']);
});

test.each([1, 7, 40])('a budget of %i closes the thinking, and the model answers', async (budget) => {
  const reply = await chat(await thinker(), { ...ask, thinking: { budget } });
  expect(reply).toMatchObject({ text: 'Done.', finishReason: 'stop', thinkingTokens: budget });
  expect(reply.thinking).toHaveLength(budget);
});

test('a model that would end its turn while it thinks is made to answer', async () => {
  const [thinks, answers] = [reply('Hm.', '<think>\n'), reply('Yes.', '</think>')];
  const model = await templateModel(TOOL_TEMPLATES['qwen-xml'], {
    script: (history) => answers(history) ?? thinks(history),
  });
  expect(await chat(model, ask)).toMatchObject({ thinking: 'Hm.', text: 'Yes.', finishReason: 'stop' });
});

test('after the budget come the schema or the call that is required', async () => {
  const model = await thinker();
  const thinking = { budget: 5 };
  expect(await chat(model, { ...ask, thinking, schema: { const: [1] } })).toMatchObject({ value: [1] });
  const reply = await chat(model, { ...ask, thinking, tools: [{ name: 'time' }], toolChoice: { name: 'time' } });
  expect([reply.thinking.length, reply.calls]).toMatchObject([5, [{ name: 'time', arguments: {} }]]);
});

test('thinking is off even where the template has no switch', async () => {
  expect(await chat(await thinker(), { ...ask, thinking: false })).toMatchObject({ thinking: '', text: 'Done.' });
  const stubborn = await chat(await thinker(), {
    ...ask,
    thinking: false,
    chat: { variables: { enable_thinking: 1 } },
  });
  expect(stubborn).toMatchObject({ thinking: '', text: 'Done.' });
  expect(Buffer.from(stubborn.tokens).toString()).toBe('</think>Done.');
});

describe('on a model that writes noise', async () => {
  const model = await templateModel(TOOL_TEMPLATES['qwen-xml']);
  const requests: [string, Partial<ChatRequest>][] = [
    ['free text', { ignoreEos: true }],
    ['the best 40 tokens', { ignoreEos: true, topK: 40 }],
    ['Mirostat', { ignoreEos: true, mirostat: { tau: 5 } }],
    ['a schema', { schema: { type: 'string', maxLength: 9 } }],
  ];

  test.each(requests)('a drafter and resume change nothing, with %s', async (_, more) => {
    const request = { messages, seed: 4, maxTokens: 40, thinking: { budget: 12 }, ...more };
    const whole = await chat(model, request);
    expect(Buffer.from(whole.tokens).indexOf('</think>')).toBeGreaterThanOrEqual(12);
    const { tokens, thinking, text } = whole;
    const oracle: Drafter = { draft: ({ history }) => tokens.slice(history.length - whole.usage.promptTokens) };
    for (const drafter of [oracle, lookupDrafter()])
      expect(await chat(model, { ...request, drafter })).toMatchObject({ tokens, thinking, text });
    for (let cut = 9; cut < 24; cut++)
      expect(await chat(model, { ...request, resume: tokens.slice(0, cut) })).toMatchObject({ tokens, thinking, text });
  });
});

describe('a hook that closes the thinking', () => {
  const hooks = () => {
    let isDone = false;
    const inject = () => ((isDone = true), { inject: '\n</think>\n\n' });
    return [{ onToken: ({ index }: { index: number }) => (index === 4 && !isDone ? inject() : undefined) }];
  };

  test('keeps the answer', async () => {
    const reply = await chat(await thinker(), { ...ask, hooks: hooks() });
    expect([reply.thinking.length, reply.text]).toEqual([4, 'Done.']);
  });

  test('is followed by the schema, and by no second closing', async () => {
    const reply = await chat(await thinker(), {
      ...ask,
      hooks: hooks(),
      schema: { const: 7 },
      thinking: { budget: 6 },
    });
    expect([reply.thinking.length, reply.text, reply.value]).toEqual([4, '7', 7]);
  });
});

test('a stream gives the thinking and then the answer, on a session too', async () => {
  using session = createSession(await thinker());
  const pieces: string[][] = [];
  for await (const { thinking, text } of streamChat(session, { ...ask, thinking: { budget: 2 } }))
    if (thinking + text !== '') pieces.push([thinking, text]);
  expect(pieces.map(([thinking, text]) => (thinking ? 't' : '') + text).join('')).toBe('ttDone.');
  expect(Buffer.from(session.tokens).toString()).toMatch(/\n<\/think>Done\./);
});

test('an effort reaches a template that takes it, and is left out for one that does not', async () => {
  const model = await templateModel(
    "{{ raise_exception('No') if reasoning_effort == 'medium' }}{{ reasoning_effort or 'unset' }}",
  );
  const promptOf = async (effort: 'minimal' | 'medium') =>
    model.tokenizer.decode((await prepareChat(model, { messages, thinking: { effort } })).options.prompt);
  expect([await promptOf('minimal'), await promptOf('medium')]).toEqual(['low', 'unset']);
});

test.each([
  [{ thinking: { budget: -1 } }, 'thinking.budget'],
  [{ thinking: { tokens: 5 } }, 'no option tokens'],
  [{ thinking: { effort: 'great' } }, 'thinking.effort'],
  [{ thinking: 5 }, 'thinking'],
  [{ thinking: { budget: 200 }, window: { size: 400 } }, 'a quarter of the window'],
])('%j is refused', async (more, message) => {
  await expectError(chat(await thinker(), { ...ask, ...(more as object) }), 'INVALID_ARGUMENT', message);
});
