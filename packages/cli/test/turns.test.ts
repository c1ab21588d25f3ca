import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { editedFolder, scratchFile, scratchFolder } from '../../../test/support/scratch';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';
import { typedTurns } from '../src/typed-turns';
import { tokenstep } from './tokenstep';

function modelWith(template: string) {
  const folder = editedFolder('qwen3');
  writeFileSync(join(folder, 'chat_template.jinja'), template);
  return folder;
}

const SCHEMA = '{"const": {"a": "é"}}';

test('thinking goes to standard error, and an answer that fits the schema to standard output', () => {
  const run = ['run', modelWith(TOOL_TEMPLATES['qwen-xml']), 'Hi', '--think', '6', '--schema', SCHEMA];
  const { stdout, stderr } = tokenstep(run);
  const { thinking, text, value } = JSON.parse(tokenstep([...run, '--json']).stdout);
  expect([stdout, text, value]).toEqual(['{"a": "é"}\n', '{"a": "é"}', { a: 'é' }]);
  expect([thinking.length > 0, stderr.startsWith(`${thinking}\n`)]).toEqual([true, true]);
});

test.each(['utf8', 'utf16le'] as const)('a schema may be a file in %s, with a byte order mark', (encoding) => {
  const file = scratchFile('schema.json', Buffer.from(`\ufeff${SCHEMA}\r\n`, encoding));
  const run = ['run', modelWith(TOOL_TEMPLATES['qwen-xml']), 'Hi', '--think', 'off', '--schema', file];
  expect(tokenstep(run).stdout).toBe('{"a": "é"}\n');
});

test('after a call, a chat takes the next turn as its result, and saves both', () => {
  const tools = JSON.stringify({ tools: [{ name: 'f', inputSchema: { type: 'object', properties: {} } }] });
  const file = join(scratchFolder(), 'chat.json');
  const model = modelWith(TOOL_TEMPLATES['qwen-xml']);
  const flags = ['--tools', tools, '--think', 'off', '--max-tokens', '2'];
  tokenstep(['chat', model], `/save ${file}`);
  const messages = [
    { role: 'user', content: 'Hi' },
    { role: 'assistant', content: '', thinking: 'Hm.', toolCalls: [{ id: 'call_0', name: 'f', arguments: {} }] },
  ];
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), messages }));
  const { stdout } = tokenstep(['chat', model, '--load', file, ...flags], `/history\n17\n/save ${file}`);
  expect(stdout).toContain('{"name":"f","arguments":{}}');
  const saved = JSON.parse(readFileSync(file, 'utf8')).messages;
  expect(saved).toMatchObject([...messages, { role: 'tool', content: '17', toolCallId: 'call_0' }, {}]);
});

test('the template sees the date', () => {
  const model = modelWith("{{ raise_exception(strftime_now('%d %B %Y')) }}");
  expect(tokenstep(['run', model, 'Hi', '--date', '2026-03-31']).stderr).toContain('31 March 2026');
});

test.each([
  [['--think', 'hard'], 'on, off, a number'],
  [['--date', '2026-02-30'], 'a day such as'],
  [['--schema', '{"a"'], '--schema is not JSON'],
  [['--tools', '{}'], 'tools must be an array'],
  [['--schema', SCHEMA, '--raw'], '--schema needs a chat template'],
  [['--schema', SCHEMA, '--think', 'off', '--max-tokens', '1'], 'ended before its JSON did'],
])('%j is refused', (flags, message) => {
  const { status, stderr } = tokenstep(['run', modelWith(TOOL_TEMPLATES['qwen-xml']), 'Hi', ...flags]);
  expect([status !== 0, stderr]).toEqual([true, expect.stringContaining(message)]);
});

test('lines that are pasted into a terminal are one turn, with a last line that is typed on', async () => {
  vi.useFakeTimers();
  const input = new PassThrough();
  const turns: string[] = [];
  const reading = (async () => {
    for await (const turn of typedTurns(createInterface({ input, output: new PassThrough(), terminal: true })))
      turns.push(turn);
  })();
  for (const typed of ['one\r', 'a\r\r  b\r', 'c\rd', 'e\r']) {
    input.write(typed);
    await vi.advanceTimersByTimeAsync(1000);
  }
  input.end();
  await reading;
  vi.useRealTimers();
  expect(turns).toEqual(['one', 'a\n\n  b', 'c\nde']);
});
