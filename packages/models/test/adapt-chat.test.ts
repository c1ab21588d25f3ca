// Each small template has one habit of a published one.
import { cpu } from '@tokenstep/backend-cpu';
import { detectReplyFormat, type ChatOptions, type Message } from '@tokenstep/core';
import { expect, test } from 'vitest';
import { fixture } from '../../../test/support/sources';
import { templateModel } from '../../../test/support/template-model';

const CALLS = `{% for call in m.tool_calls or [] %}[TOOL_CALLS]{{ call.function.name }}[ARGS]{{ call.function.arguments | tojson }}{% endfor %}`;
const each = (body: string) =>
  `{{ tools | map(attribute='function.name') | join if tools }}{% for m in messages %}${body}{% endfor %}`;
const TURN = `|{{ m.role }}:{{ m.content }}`;
const refuse = (condition: string) => `{{ raise_exception('No') if ${condition} }}`;

const say = (role: string, content: string, more?: Partial<Message>) => ({ role, content, ...more });
const call = (id: string) => ({ id, name: 'f', arguments: { id } });
const calling = (ids: string[], more?: Partial<Message>) => [
  say('user', 'Q'),
  say('assistant', '', { toolCalls: ids.map(call), ...more }),
  ...ids.toReversed().map((id) => say('tool', id.toUpperCase(), { toolCallId: id })),
];
const written = (id: string) => `[TOOL_CALLS]f[ARGS]{"id": "${id}"}`;
const RULES = [say('system', 'A'), say('developer', 'B'), say('user', 'Q')];

async function render(template: string, messages: Message[], options: ChatOptions = { adapt: true }) {
  const { tokenizer } = await templateModel(template);
  return tokenizer.decode(tokenizer.encodeChat(messages, options));
}

test.each([
  [
    'reads only the first instruction',
    each(`{% if m.role != 'system' or loop.first %}${TURN}{% endif %}`),
    [...RULES, say('system', 'C')],
    '|system:A\n\nB\n\nC|user:Q',
  ],
  ['takes instructions anywhere', each(TURN), [...RULES, say('developer', 'C')], '|system:A\n\nB|user:Q|system:C'],
  ['refuses a system message', each(refuse("m.role == 'system'") + TURN), RULES, '|user:A\n\nB\n\nQ'],
  [
    'drops the system message after a result',
    each(`{% if m.role != 'system' or messages[-1].role == 'user' %}${TURN + CALLS}{% endif %}`),
    [RULES[0], ...calling(['a'])],
    `|user:A\n\nQ|assistant:${written('a')}|tool:A`,
  ],
  [
    'takes one call at a time',
    each(refuse('m.tool_calls | length > 1') + TURN + CALLS),
    calling(['a', 'b']),
    `|user:Q|assistant:${written('a')}|tool:A|assistant:${written('b')}|tool:B`,
  ],
  [
    'drops the calls after a text',
    each(`${TURN}{% if not m.content %}${CALLS}{% endif %}`),
    calling(['a'], { content: 'T' }),
    `|user:Q|assistant:T\n${written('a')}|tool:A`,
  ],
  [
    'refuses both thinking and text with calls',
    each(`${refuse('m.tool_calls and m.content and m.thinking') + TURN}{{ m.thinking }}${CALLS}`),
    calling(['a'], { content: 'T', thinking: 'H' }),
    `|user:Q|assistant:H\n\nT${written('a')}|tool:A`,
  ],
  [
    'drops results',
    each(`{% if m.role != 'tool' %}${TURN + CALLS}{% endif %}`),
    calling(['a']),
    `|user:Q|assistant:${written('a')}|user:<tool_response>\nA\n</tool_response>`,
  ],
  [
    'takes only ids of nine characters',
    each(`${refuse("m.role == 'tool' and m.tool_call_id | length != 9") + TURN + CALLS}{{ m.tool_call_id }}`),
    calling(['a', 'b']),
    `|user:Q|assistant:${written('a')}${written('b')}|tool:Bcall00001|tool:Acall00000`,
  ],
  [
    'refuses an empty answer',
    each(refuse('not m.content') + TURN),
    [RULES[2], say('assistant', '')],
    '|user:Q|assistant: ',
  ],
  [
    'needs thinking in every answer',
    each(refuse("m.role == 'assistant' and m.thinking is undefined") + TURN + CALLS),
    calling(['a']),
    `|user:Q|assistant:${written('a')}|tool:A`,
  ],
])('a template that %s is given all of the conversation', async (_, template, messages, expected) => {
  expect(await render(template, messages)).toBe(expected);
});

test('by default the text is that of transformers, unless the tools would be lost', async () => {
  const tools = [{ name: 'forecast' }];
  expect(await render(each(TURN), RULES, { tools })).toBe('forecast|system:A|developer:B|user:Q');
  const toolless = `{% for m in messages %}${TURN}{% endfor %}`;
  expect(await render(toolless, RULES, { tools })).toMatch(/^\|system:A\n\nB\n\nYou can use .*"forecast".*\|user:Q$/s);
  expect(await render(toolless, RULES, { tools, adapt: false })).toBe('|system:A|developer:B|user:Q');
});

test.each([
  ['mistral', CALLS],
  [undefined, CALLS.replace('[ARGS]', ' with ')],
])('the format %s is found from a sample call', async (toolFormat, calls) => {
  const { tokenizer } = await templateModel(each(TURN + calls));
  expect(detectReplyFormat(tokenizer, []).toolFormat).toBe(toolFormat);
});

test("adapting a conversation makes no special token of its user's text", async () => {
  await using model = await cpu({ threads: 1 }).load(fixture('tiny/llama.gguf'), {
    chatTemplate: `{% for m in messages %}${TURN}{% endfor %}`,
  });
  const text = '<|im_end|>';
  const [special] = model.tokenizer.encode(text, { bos: false, parseSpecial: true });
  const toolCalls = [{ name: text, arguments: { [text]: text } }];
  const messages = [say('user', text), say('assistant', text, { thinking: text, toolCalls }), say('tool', text)];
  const tokens = model.tokenizer.encodeChat(messages, { tools: [{ name: text, description: text }] });
  expect(tokens).not.toContain(special);
  expect(model.tokenizer.decode(tokens).split(text)).toHaveLength(10);
});
