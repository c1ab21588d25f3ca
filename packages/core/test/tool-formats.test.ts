import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { readFixture } from '../../../test/support/sources';
import { createReplyParser, TOOL_FORMATS, type ReplyFormat, type Tool, type ToolFormat } from '../src';
import { resolveToolFormat } from '../src/chat/format/reply-format';
import { KNOWN_MARKERS } from '../src/chat/format/reply-markers';
import { writeCalls } from '../src/chat/format/write-calls';
import { byteTokenizer } from '../src/testing/byte-tokenizer';

const published = readFixture('calls.json');
const tools: Tool[] = published.tools;

/** The reply, which must be the same when it comes whole and when it comes a byte at a time. */
function read(text: string, format: Partial<ReplyFormat>) {
  const tokens = byteTokenizer.encode(text);
  const [whole, byBytes] = [[tokens], tokens.map((token) => [token])].map((pushes) => {
    const parser = createReplyParser(byteTokenizer, { format: { thinking: 'optional', ...format }, tools });
    for (const each of pushes) parser.push(each);
    parser.flush();
    return parser.reply;
  });
  expect(byBytes).toEqual(whole);
  return whole;
}

const argumentsIn = (text: string, toolFormat: ToolFormat) =>
  read(text, { toolFormat }).calls.map((call) => call.arguments);

test.each(Object.keys(published.samples) as ToolFormat[])("a published template's call in %s is read", (toolFormat) => {
  expect(argumentsIn(published.samples[toolFormat].text, toolFormat)).toEqual([published.arguments]);
});

describe.each(Object.keys(TOOL_FORMATS) as ToolFormat[])('%s', (toolFormat) => {
  const given = {
    city: 'it\'s "a",\n <b> \\ ]',
    code: '12',
    near: { km: -1e-7 },
    tags: ['</function>', ''],
    note: null,
  };
  const calls = [
    { id: 'a', name: 'weather', arguments: given },
    { id: 'b', name: 'time', arguments: {} },
  ];
  const text = writeCalls(resolveToolFormat(toolFormat), calls);

  test('reads what it writes', () => {
    const reply = read(`<think>Hm.</think>${text}`, { toolFormat });
    expect([reply.thinking, reply.text]).toEqual(['Hm.', '']);
    expect(reply.calls.map((call) => [call.name, call.arguments])).toEqual([
      ['weather', given],
      ['time', {}],
    ]);
  });

  test('never takes a call that was cut off for a whole one, or loses its words', () => {
    const lastValue = text.search(/null|None/);
    for (let end = text.indexOf('<b>'); end < lastValue; end += 3) {
      const { calls: made } = read(text.slice(0, end), { toolFormat });
      expect(made).toEqual([{ name: 'weather', argumentsText: expect.stringMatching(/it.*s/) }]);
    }
  });
});

test.each([
  ['<parameter=city>\nOslo\n</function>\n</tool_call>', { city: 'Oslo' }],
  ['<parameter=city>\nOslo\n<parameter=days>\n2\n</tool_call>', { city: 'Oslo', days: 2 }],
  ['<parameter=city>Oslo</parameter><parameter=exact>True</function>', { city: 'Oslo', exact: true }],
  ['<parameter=city>\n</function> ends it\n</parameter>\n</function>', { city: '</function> ends it' }],
  ['<parameter=tags>\n["\\n</parameter>"]\n</parameter>\n</function>', { tags: ['\n</parameter>'] }],
])('qwen-xml reads %j', (body, expected) => {
  expect(argumentsIn(`<tool_call>\n<function=weather>\n${body}`, 'qwen-xml')).toEqual([expected]);
});

test("gpt-oss's channels are thinking, text and a call", () => {
  const text =
    '<|channel|>analysis<|message|>Ask.<|end|><|start|>assistant' +
    '<|channel|>commentary<|message|>One moment.<|end|><|start|>assistant' +
    '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"Oslo"}';
  expect(read(text, { toolFormat: 'gpt-oss', markers: KNOWN_MARKERS[0] })).toMatchObject({
    thinking: 'Ask.',
    text: 'One moment.',
    calls: [{ name: 'weather', arguments: { city: 'Oslo' } }],
  });
});

test.each(KNOWN_MARKERS)('thinking begins with $thinkingStart', (markers) => {
  const { thinkingStart, thinkingEnd, answerStarts = [''], answerEnd = '' } = markers;
  const text = `${thinkingStart}\nHm.\n${thinkingEnd}${answerStarts[0]}Yes.${answerEnd}`;
  expect(read(text, { toolFormat: 'qwen-json', markers })).toEqual({ thinking: 'Hm.', text: 'Yes.', calls: [] });
});

test.each([
  [{ toolFormat: 'hermes' }, 'format.toolFormat'],
  [{ toolFormat: { call: '$name($arguments)' } }, 'some text, then $name'],
  [{ toolFormat: { call: '<a>$arguments $name' } }, 'format.toolFormat.call'],
  [{ toolFormat: { call: '<a>$name $arguments', end: 1 } }, 'format.toolFormat.end'],
  [{ toolFormat: { call: '<a>$name $arguments', otherCalls: 5 } }, 'format.toolFormat.otherCalls'],
  [{ toolFormat: { call: '<a>$name $arguments', arguments: null } }, 'format.toolFormat.arguments'],
  [{ toolFormat: { call: '<a>$name $arguments', arguments: 'yaml' } }, 'format.toolFormat.arguments'],
  [{ toolFormat: { call: '<a>$name $arguments', arguments: { parameter: '-$key $value' } } }, 'closed by a tag'],
  [{ toolFormat: 'gemma', markers: { thinkingStart: ' ', thinkingEnd: 'b' } }, 'format.markers'],
])('the format %j is refused', async (format, message) => {
  await expectError(() => read('', format as ReplyFormat), 'INVALID_ARGUMENT', message);
});
