import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { quantizeModel, resolveModel, writeWhole } from '@tokenstep/models';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { temporaryPath } from '../src/files/temporary';
import { useHub } from './mock-hub';

const WRITER = `
  import { writeWhole } from '@tokenstep/models';
  await writeWhole(process.argv[1], (async function* () {
    yield Buffer.from('begun');
    console.log();
    yield* process.stdin;
  })());`;

/** A process that is in the middle of writing a file, until its standard input ends. */
async function startWriter(path: string) {
  const cwd = fileURLToPath(new URL('../../..', import.meta.url));
  const args = ['--import', 'tsx', '--input-type', 'module', '-e', WRITER, path];
  const child = spawn(process.execPath, args, { cwd, stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill());
  await once(child.stdout, 'data');
  return child;
}

async function leaveKilled(path: string) {
  const child = await startWriter(path);
  child.kill('SIGKILL');
  await once(child, 'close');
}

function age(path: string, hours: number) {
  const time = new Date(Date.now() - hours * 3_600_000);
  utimesSync(path, time, time);
}

test("a write clears a killed process's file, and leaves a live one's and the user's own, however old", async () => {
  const folder = scratchFolder();
  const own = ['out.gguf.0123abcd.tmp', 'out.gguf.tmp', 'tokenstep-notes.tmp'];
  for (const name of own) writeFileSync(join(folder, name), '');
  const live = await startWriter(join(folder, 'live'));
  await leaveKilled(join(folder, 'killed'));
  expect(readdirSync(folder)).toHaveLength(own.length + 2);
  for (const name of readdirSync(folder)) age(join(folder, name), 1000);

  await quantizeModel(fixture('tiny/llama'), join(folder, 'out.gguf'), { type: 'q8_0' });
  live.stdin.end(' and ended');
  await once(live, 'close');
  expect(readdirSync(folder)).toEqual(['live', 'out.gguf', ...own]);
  expect(readFileSync(join(folder, 'live'), 'utf8')).toBe('begun and ended');
});

test('a download clears what a killed one left under another model', async () => {
  const { home } = await useHub({ 'm.gguf': Buffer.from('GGUF') });
  const blobs = join(home, 'hub', 'models--other--repo', 'blobs');
  mkdirSync(blobs, { recursive: true });
  await leaveKilled(join(blobs, 'blob'));
  expect(readdirSync(blobs)).toHaveLength(1);
  await resolveModel('hf:owner/repo/m.gguf');
  expect(readdirSync(blobs)).toEqual([]);
});

/** A temporary file of this process, with one field of its name changed. */
async function temporaryWith(folder: string, field: number, value: string) {
  const path = join(
    folder,
    basename(await temporaryPath(folder))
      .split('-')
      .with(field, value)
      .join('-'),
  );
  writeFileSync(path, '');
  return path;
}

test("another machine's file is cleared only once nothing has written to it for a day", async () => {
  const folder = scratchFolder();
  const paths = [await temporaryWith(folder, 1, '0'.repeat(12)), await temporaryWith(folder, 1, '1'.repeat(12))];
  age(paths[0], 23);
  age(paths[1], 25);
  await writeWhole(join(folder, 'chat.json'), '{}');
  expect(paths.map(existsSync)).toEqual([true, false]);
});

test.runIf(process.platform === 'linux')(
  'a file whose process id has passed to a later process is cleared',
  async () => {
    const folder = scratchFolder();
    await temporaryWith(folder, 3, '1');
    await writeWhole(join(folder, 'chat.json'), '{}');
    expect(readdirSync(folder)).toEqual(['chat.json']);
  },
);

test('writes of one process do not clear each other, and a name may be as long as the disk allows', async () => {
  const folder = scratchFolder();
  const names = ['a', 'b', 'c', 'd'].map((letter) => letter.repeat(255));
  await Promise.all(names.map((name) => writeWhole(join(folder, name), name)));
  expect(readdirSync(folder)).toEqual(names);
});
