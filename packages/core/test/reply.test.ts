import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { createReplyParser, generate } from '../src';
import { decodeTokens } from '../src/authoring';
import type { Reply, ReplyEvent, ReplyFormat, ReplyOptions, Tokenizer } from '../src';
import { reply, scriptedBackend } from '../src/testing';
import { byteTokenizer } from '../src/testing/byte-tokenizer';

const properties = {
  city: { type: 'string' },
  days: { type: 'integer' },
  exact: { type: 'boolean' },
  note: { anyOf: [{ type: 'string' }, { type: 'null' }] },
  code: { $ref: '#/$defs/code' },
  near: { type: 'array' },
};
const tools = [
  { name: 'weather', parameters: { type: 'object', properties, $defs: { code: { enum: ['1', '2'] } } } },
  { type: 'function' as const, function: { name: 'time' } },
];

const JSON_FORM: ReplyFormat = { toolFormat: 'qwen-json', thinking: 'optional' };
const XML_FORM: ReplyFormat = { toolFormat: 'qwen-xml', thinking: 'none' };
const LLAMA: ReplyFormat = { toolFormat: 'llama-json', thinking: 'none' };
const OPEN: ReplyFormat = { toolFormat: 'qwen-xml', thinking: 'open' };

const SPECIAL = ['<think>', '</think>', '<tool_call>', '</tool_call>', '<|python_tag|>', '<|other|>'];

/** Bytes, and then a special token for each marker. */
const marking: Tokenizer = {
  ...byteTokenizer,
  encode: (text) =>
    text
      .split(/(<[^<>]*>)/)
      .flatMap((part) => (SPECIAL.includes(part) ? 257 + SPECIAL.indexOf(part) : byteTokenizer.encode(part))),
  decode: (tokens, options) => decodeTokens(marking, tokens, options),
  tokenBytes: (token, options) =>
    token < 257 ? byteTokenizer.tokenBytes(token) : Buffer.from(options?.skipSpecial ? '' : SPECIAL[token - 257]),
};

function sum(events: ReplyEvent[]): Reply {
  const total = { thinking: '', text: '', calls: [] as Reply['calls'][number][] };
  let open: { name: string; argumentsText: string } | undefined;
  for (const event of events) {
    if ('index' in event) expect(event.index).toBe(total.calls.length);
    expect(open !== undefined).toBe(event.type === 'call-arguments' || event.type === 'call-end');
    if (event.type === 'call-start') open = { name: event.name, argumentsText: '' };
    else if (event.type === 'call-arguments' && open) open.argumentsText += event.text;
    else if (event.type === 'call-end') {
      expect(event.call).toMatchObject({ ...open });
      total.calls.push(event.call);
      open = undefined;
    } else if (event.type !== 'call-arguments') total[event.type] += event.text;
  }
  expect(open).toBeUndefined();
  return total;
}

function parse(pieces: number[][], options: ReplyOptions, tokenizer = byteTokenizer): Reply {
  const parser = createReplyParser(tokenizer, options);
  const events = [...pieces.flatMap((piece) => parser.push(piece)), ...parser.flush()];
  expect(sum(events)).toEqual(parser.reply);
  return parser.reply;
}

/** The reply, after checking that it is the same whole, token by token, and with special tokens for markers. */
function parseEveryWay(text: string, options: ReplyOptions): Reply {
  const whole = parse([byteTokenizer.encode(text)], options);
  for (const tokenizer of [byteTokenizer, marking]) {
    const pieces = tokenizer.encode(text).map((token) => [token]);
    expect(parse(pieces, options, tokenizer), text).toEqual(whole);
  }
  return whole;
}

const call = (name: string, argumentsText: string) => ({ name, argumentsText, arguments: JSON.parse(argumentsText) });
const broken = (argumentsText: string) => ({ name: 'weather', argumentsText });
const tagged = (body: string) => `<tool_call>\n${body}\n</tool_call>`;
const xml = (values: Record<string, string>) =>
  tagged(
    `<function=weather>\n${Object.entries(values)
      .map(([key, value]) => `<parameter=${key}>\n${value}\n</parameter>\n`)
      .join('')}</function>`,
  );
const TRICKY = String.raw`{"city": "é😀 \"}</tool_call>\\", "near": [{}]}`;
const LLAMA_TRICKY = TRICKY.replace('</tool_call>', '<|python_tag|>');
const TIME = tagged('{"name": "time", "arguments": {}}');

const CASES: [string, ReplyFormat, string, Partial<Reply>][] = [
  ['plain text', JSON_FORM, '\n a <b> <think> <tool \n', { text: '\n a <b> <think> <tool \n' }],
  ['thinking', JSON_FORM, '<think>\nI\n\nthink 😀\n</think>\n\nSo.', { thinking: 'I\n\nthink 😀', text: 'So.' }],
  ['empty thinking', JSON_FORM, '<think>\n\n</think>\n\nSo.', { text: 'So.' }],
  ['thinking cut short', JSON_FORM, '<think>a</thi', { thinking: 'a</thi' }],
  ['thinking that the prompt opened', OPEN, 'Hm.\n</think>\n\nSo.', { thinking: 'Hm.', text: 'So.' }],
  ['thinking that is opened twice', OPEN, '<think>Hm.</think>So.', { thinking: 'Hm.', text: 'So.' }],
  ['a model that does not think', LLAMA, '<think>a</think>', { text: '<think>a</think>' }],
  ['a call inside thinking', JSON_FORM, `<think>${TIME}</think>`, { thinking: TIME }],
  [
    'text and two calls',
    JSON_FORM,
    `<think>a</think>\nWait.\n${tagged(`{"name": "weather", "arguments": ${TRICKY}}`)}\n${TIME}\n`,
    { thinking: 'a', text: 'Wait.', calls: [call('weather', TRICKY), call('time', '{}')] },
  ],
  ['text after a call', JSON_FORM, `A${TIME}\nB`, { text: 'A\nB', calls: [call('time', '{}')] }],
  ['the name last', JSON_FORM, tagged('{"arguments": {"a": 1}, "name": "time"}'), { calls: [call('time', '{"a":1}')] }],
  ['no arguments', JSON_FORM, tagged('{"name":"time"}'), { calls: [call('time', '{}')] }],
  ['quoted arguments', JSON_FORM, tagged('{"name":"time","arguments":"{}"}'), { calls: [call('time', '{}')] }],
  ['no end marker', JSON_FORM, '<tool_call>{"name": "x", "arguments": {}}', { calls: [call('x', '{}')] }],
  ['a call that is not JSON', JSON_FORM, `a ${tagged('{name: time}')} b`, { text: `a ${tagged('{name: time}')} b` }],
  ['a call cut in its head', JSON_FORM, '<tool_call>\n{"name": "we', { text: '<tool_call>\n{"name": "we' }],
  ['cut arguments', JSON_FORM, '<tool_call>{"name": "weather", "arguments": {"a": "b', { calls: [broken('{"a": "b')] }],
  [
    'a missing brace',
    JSON_FORM,
    tagged('{"name": "weather", "arguments": {"a": 1') + TIME,
    { calls: [broken('{"a": 1\n'), call('time', '{}')] },
  ],
  [
    'parameters of each type',
    OPEN,
    `a</think>\n\n${xml({ city: ' 12\n"é" <b>\n', days: '3', exact: 'True', note: '7', code: '1', near: '[1, "a"]' })}`,
    {
      thinking: 'a',
      calls: [
        call(
          'weather',
          String.raw`{"city": " 12\n\"é\" <b>\n", "days": 3, "exact": true, "note": "7", "code": "1", "near": [1, "a"]}`,
        ),
      ],
    },
  ],
  [
    'parameters that are empty, unknown or mistyped',
    XML_FORM,
    xml({ city: '', note: 'None', other: '{"a": 1}', days: 'many' }) + xml({}),
    {
      calls: [call('weather', '{"city": "", "note": null, "other": {"a": 1}, "days": "many"}'), call('weather', '{}')],
    },
  ],
  [
    'a cut parameter',
    XML_FORM,
    '<tool_call><function=weather><parameter=city>\nPa',
    { calls: [broken('{"city": "Pa')] },
  ],
  ['a stray word', XML_FORM, '<tool_call><function=weather> oops', { text: 'oops', calls: [broken('{')] }],
  ['no function', XML_FORM, tagged('<function>'), { text: tagged('<function>') }],
  [
    "Llama's call",
    LLAMA,
    `{"name": "weather", "parameters": ${LLAMA_TRICKY}}`,
    { calls: [call('weather', LLAMA_TRICKY)] },
  ],
  [
    "Llama's tag, and its other spelling",
    LLAMA,
    '<|python_tag|>{"type": "function", "name": "time", "parameters": {}}; {"name": "time", "parameters": {}}',
    { calls: [call('time', '{}'), call('time', '{}')] },
  ],
  [
    "Llama's answer in JSON",
    LLAMA,
    ' {"name": "Ann", "parameters": {}}',
    { text: ' {"name": "Ann", "parameters": {}}' },
  ],
  ["Llama's tag before code", LLAMA, '<|python_tag|>print(1)', { text: '<|python_tag|>print(1)' }],
];

describe('the reply parser', () => {
  test.each(CASES)('reads %s, wherever it is split', (_, format, text, expected) => {
    const whole = parseEveryWay(text, { format, tools });
    expect(whole).toEqual({ thinking: '', text: '', calls: [], ...expected });
    const bytes = byteTokenizer.encode(text);
    for (const at of bytes.keys())
      expect(parse([bytes.slice(0, at), bytes.slice(at)], { format, tools })).toEqual(whole);
  });

  test('keeps a stray character wherever it is put, and whatever is cut off after it', () => {
    for (const [, format, text] of CASES) {
      const characters = [...text];
      for (let at = 0; at <= characters.length; at += 2) {
        const cut = `${characters.slice(0, at).join('')}§`;
        for (const damaged of [cut, cut + characters.slice(at).join('')]) {
          const { thinking, text, calls } = parse([byteTokenizer.encode(damaged)], { format, tools });
          const kept = [thinking, text, ...calls.flatMap((each) => [each.name, each.argumentsText])].join('');
          expect(kept.split('§').length, damaged).toBe(2);
        }
        if (at % 10 === 0) parseEveryWay(cut + characters.slice(at + 3).join(''), { format, tools });
      }
    }
  });

  test('gives text and arguments before they end', () => {
    const push = (format: ReplyFormat, text: string) =>
      createReplyParser(byteTokenizer, { format, tools }).push(byteTokenizer.encode(text));
    const started = [
      { type: 'call-start', index: 0, name: 'weather' },
      { type: 'call-arguments', index: 0, text: '{"city": "Pa' },
    ];
    expect(push(JSON_FORM, 'Hello <tool')).toEqual([{ type: 'text', text: 'Hello' }]);
    expect(push(JSON_FORM, '<tool_call>{"name": "weather", "arguments": {"city": "Pa')).toEqual(started);
    expect(push(LLAMA, '{"name": "weather", "parameters": {"city": "Pa')).toEqual(started);
    expect(push(XML_FORM, '<tool_call><function=weather><parameter=city>\nPa\n</par')).toEqual(started);
  });

  test('looks for no calls without tools, and leaves out other special tokens', () => {
    expect(parse([marking.encode(`a<|other|>${TIME}`)], { format: JSON_FORM }, marking).text).toBe(`a${TIME}`);
  });

  test('ends at a stop string where the loop does, and keeps markers in their place', async () => {
    const model = await scriptedBackend({ script: reply('one, two. three') }).load('any');
    const { text, tokens } = await generate(model, { messages: [{ role: 'user', content: '' }], stop: 'o. t' });
    expect(parse([[...tokens]], { format: JSON_FORM, stop: 'o. t' }).text).toBe(text);
    const read = (stop: string) => parse([marking.encode('<think>ab</think>cd')], { format: JSON_FORM, stop }, marking);
    expect(read('bcx')).toMatchObject({ thinking: 'ab', text: 'cd' });
    expect(read('bc')).toMatchObject({ thinking: 'a', text: '' });
  });

  test('refuses tools with no format, and use after the end', async () => {
    const format = { thinking: 'none' } as const;
    await expectError(() => createReplyParser(byteTokenizer, { format, tools }), 'INVALID_ARGUMENT', 'toolFormat');
    const parser = createReplyParser(byteTokenizer, { format });
    parser.flush();
    await expectError(() => parser.push([1]), 'DISPOSED');
  });
});
