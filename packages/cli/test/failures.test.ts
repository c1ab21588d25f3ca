// Full disks, and processes that share a download. A limit on the size of files stands in for the full disk.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { etagOf, mockHub, NO_SETTINGS, type HubBehaviour } from '../../models/test/mock-hub';
import { BIN } from './tokenstep';

const TINY = fixture('tiny/llama.gguf');
const gguf = readFileSync(TINY);
const ADDRESS = 'https://huggingface.co/owner/repo/resolve/main/m.gguf?download=true';

/** @param blocks - The most that a file may grow to, in units of 512 bytes. */
function start(args: string[], { blocks = 'unlimited', env = {}, input = '' }) {
  const shell = ['-c', `ulimit -f ${blocks}; exec "$@"`, 'sh', process.execPath, BIN, ...args];
  const child = spawn('sh', shell, { env: { ...process.env, ...env } });
  child.stdin.end(input);
  const parts = Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]);
  return { child, ended: parts.then(([[status], stdout, stderr]) => ({ status, stdout, stderr })) };
}

async function setUp(behaviour?: HubBehaviour) {
  const [hub, cache] = [await mockHub({ 'm.gguf': gguf }, behaviour), scratchFolder()];
  const env = { ...NO_SETTINGS, HF_ENDPOINT: hub.endpoint, HF_HOME: cache, HF_HUB_CACHE: cache };
  const blob = join(cache, 'models--owner--repo', 'blobs', etagOf('.gguf', gguf));
  const ranges = () => hub.requests.filter(({ method }) => method === 'GET').map(({ range }) => range);
  const isAloneAndWhole = () => readdirSync(dirname(blob)).length === 1 && readFileSync(blob).equals(gguf);
  return { env, blob, ranges, isAloneAndWhole };
}

test('a download that fills the disk says so at once, and the next goes on from there', async () => {
  const { env, blob, ranges, isAloneAndWhole } = await setUp();
  expect(await start(['inspect', ADDRESS], { env, blocks: '100' }).ended).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^error: Could not download .*make room.*resume\.\n$/),
  });
  const { size } = statSync(`${blob}.incomplete`);
  expect((await start(['inspect', ADDRESS], { env }).ended).status).toBe(0);
  expect([ranges(), isAloneAndWhole()]).toEqual([[undefined, `bytes=${size}-`], true]);
});

test('of three processes in the middle of one download, one is killed and two load the model', async () => {
  const gate = new AbortController();
  const { env, ranges, isAloneAndWhole } = await setUp({ pause: () => once(gate.signal, 'abort') });
  const [killed, ...others] = [1, 2, 3].map(() => start(['run', ADDRESS, 'Hi', '--max-tokens', '4'], { env }));
  await expect.poll(() => ranges().length, { timeout: 120_000 }).toBe(3);
  killed.child.kill('SIGKILL');
  gate.abort();
  const [first, second] = await Promise.all(others.map(({ ended }) => ended));
  expect([first.status, second.status, first.stdout, isAloneAndWhole()]).toEqual([0, 0, second.stdout, true]);
});

test.each([
  ['quantize', (path: string) => start(['quantize', TINY, path], { blocks: '100' })],
  ['/save', (path: string) => start(['chat', TINY], { blocks: '0', input: `/save ${path}\n` })],
])('%s on a full disk leaves the earlier file, and nothing else', async (_, write) => {
  const path = scratchFile('out.gguf', 'earlier');
  expect(await write(path).ended).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^error: Could not write .*make room\.\n$/),
  });
  expect([readdirSync(dirname(path)), readFileSync(path, 'utf8')]).toEqual([['out.gguf'], 'earlier']);
});

test.runIf(existsSync('/dev/full'))('a full standard output is one line, and a closed one is no failure', () => {
  const run = (redirect: string) =>
    spawnSync('sh', ['-c', `"$@" ${redirect}`, 'sh', process.execPath, BIN, 'inspect', TINY], { encoding: 'utf8' });
  expect(run('>/dev/full')).toMatchObject({ status: 1, stderr: expect.stringMatching(/^error: .*ENOSPC.*\n$/) });
  expect(run('>/dev/full 2>&1').status).toBe(1);
  expect(run('| true')).toMatchObject({ status: 0, stderr: '' });
  expect(run('>&-')).toMatchObject({ status: 0, stderr: '' });
});
