import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { BIN, tokenstep } from './tokenstep';

const RUN = ['run', fixture('tiny/llama.gguf'), 'Hello', '--threads', '1'];

test('--profile, --report and --trace change no text, and say what happened', () => {
  const [report, trace] = ['out.html', 'trace.json'].map((name) => join(scratchFolder(), name));
  const short = [...RUN, '--max-tokens', '6'];
  const { status, stdout, stderr } = tokenstep([...short, '--profile', '--report', report, '--trace', trace]);
  expect([status, stdout]).toEqual([0, tokenstep(short).stdout]);
  expect(stderr).toMatch(/^decode +[\d.]+ +[\d.]+% +5 +5$/m);
  expect(readFileSync(report, 'utf8').match(/data-tip="token \d, entropy/g)).toHaveLength(6);
  expect(JSON.parse(readFileSync(trace, 'utf8')).traceEvents[0].args.name).toBe('llama.gguf');
});

test('a folder that is missing is refused before anything is generated', () => {
  const { status, stdout, stderr } = tokenstep([...RUN, '--report', join(scratchFolder(), 'missing', 'out.html')]);
  expect([status, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(/^error: Could not write .*out\.html .*: choose another path\.\n$/);
});

test('a generation that fails has a profile', () => {
  const { status, stderr } = tokenstep(['run', RUN[1], 'Hello '.repeat(5000), '--profile']);
  expect(status).toBe(1);
  expect(stderr).toMatch(/finish: error \(CONTEXT_OVERFLOW\)[^]*\nerror: The prompt has/);
});

test.skipIf(process.platform === 'win32')('Ctrl-C ends an endless text, and the report is written', async () => {
  const report = join(scratchFolder(), 'out.html');
  const child = spawn(process.execPath, [BIN, ...RUN, '--window', '--report', report]);
  await once(child.stdout, 'data');
  child.kill('SIGINT');
  expect(await once(child, 'close')).toEqual([130, null]);
  expect(readFileSync(report, 'utf8')).toContain('finish: aborted');
});
