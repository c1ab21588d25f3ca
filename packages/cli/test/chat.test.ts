import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { BIN, tokenstep } from './tokenstep';

const TINY = fixture('tiny/llama.gguf');
const chat = (lines: string[], ...flags: string[]) =>
  tokenstep(['chat', TINY, '--max-tokens', '8', '--seed', '3', ...flags], lines.join('\r\n'));

test('a chat that is saved and loaded in another process goes on the same', () => {
  const file = join(scratchFolder(), 'chat.json');
  const whole = chat(['one', 'two'], '--system', 'Be brief.');
  const first = chat(['one', `/save "${file}"`, '/exit', 'never asked'], '--system', 'Be brief.');
  expect(first.stdout + chat(['two'], '--load', file).stdout).toBe(whole.stdout);
  expect(whole.stderr).toMatch(/\(\d+ reused\)/);

  writeFileSync(file, `\ufeff${readFileSync(file, 'utf8')}`, 'utf16le');
  expect(chat([`/load ${file}`, '/undo', '/history']).stdout).toBe('system: Be brief.\n');
  expect(chat([], '--load', file, '--quantize', 'q8_0')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^error: .*other weights.*\n$/),
  });
});

test('piped lines may be UTF-16, and a typed path may have ~ and escaped spaces', () => {
  const HOME = scratchFolder();
  const input = Buffer.from('\ufeffé\r\n/save ~/my\\ chat.json\r\n', 'utf16le');
  expect(tokenstep(['chat', TINY, '--max-tokens', '1'], input, { HOME }).status).toBe(0);
  expect(JSON.parse(readFileSync(join(HOME, 'my chat.json'), 'utf8')).messages[0].content).toBe('é');
  expect(tokenstep(['chat', TINY], input.subarray(0, 3)).stderr).toMatch(/^error: .*not UTF-8 or UTF-16.*\n$/);
});

test('a file of version 1 opens', () => {
  expect(chat(['/history'], '--load', fixture('stored/chat-1.json')).stdout).toContain('user: one\nassistant: ');
});

test('a line that fails loses nothing', () => {
  const { stdout, stderr, status } = chat([
    'one',
    '/load absent.json',
    `/save ${join(scratchFolder(), 'no', 'such')}`,
    'x'.repeat(600),
    'two',
  ]);
  expect([status, stderr.match(/^error: /gm)?.length, stdout]).toEqual([1, 3, chat(['one', 'two']).stdout]);
});

test('Ctrl-C stops the answer and not the chat', async () => {
  // Only an interrupt ends this answer: the window has no limit, and greedy choice falls into a loop.
  const child = spawn(process.execPath, [BIN, 'chat', TINY, '--window', '16']);
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  child.stdin.write('one\n');
  await once(child.stdout, 'data');
  child.kill('SIGINT');
  await expect.poll(() => log, { timeout: 30_000 }).toContain('finish: aborted');
  child.stdin.write('/reset\n/help\n/exit\n');
  expect([(await once(child, 'close'))[0], log]).toEqual([0, expect.stringContaining('Commands:')]);
});
