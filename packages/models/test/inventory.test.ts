import { existsSync, mkdirSync, readdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { listCachedModels, removeCachedModel } from '@tokenstep/models';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';

let home: string;
const [OLD, NEW] = ['a', 'b'].map((digit) => digit.repeat(40));
const inRepo = (...steps: string[]) => join(home, 'hub/models--org--model', ...steps);
const everything = () => readdirSync(home, { recursive: true, encoding: 'utf8' });

function write(path: string, bytes: number) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, Buffer.alloc(bytes));
}

function link(commit: string, name: string, target: string) {
  const path = inRepo('snapshots', commit, name);
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(relative(dirname(path), target), path);
}

beforeEach(() => {
  home = scratchFolder();
  vi.stubEnv('HF_HUB_CACHE', join(home, 'hub'));
  for (const [blob, bytes] of Object.entries({ q4: 1, older: 2, one: 4, two: 8, twins: 16, config: 32 }))
    write(inRepo('blobs', blob), bytes);
  const links = {
    'm-Q4_0.gguf': 'q4',
    'big/m-Q8_0-00001-of-00002.gguf': 'one',
    'big/m-Q8_0-00002-of-00002.gguf': 'two',
    'm-F16.gguf': 'twins',
    'twin-F16.gguf': 'twins',
    'config.json': 'config',
  };
  for (const [name, blob] of Object.entries(links)) link(NEW, name, inRepo('blobs', blob));
  link(OLD, 'm-Q4_0.gguf', inRepo('blobs/older'));
  write(join(home, 'mine.gguf'), 1000);
  link(NEW, 'outside.gguf', join(home, 'mine.gguf'));
  // Without links, as on Windows, a snapshot holds the file itself.
  write(inRepo('snapshots', NEW, 'copy.gguf'), 64);
  for (const other of ['models--org--model-2', 'datasets--org--model'])
    write(join(home, 'hub', other, 'blobs/q4'), 128);
});
afterEach(() => void vi.unstubAllEnvs());

async function removing(source: string) {
  const before = everything();
  const { bytes } = await removeCachedModel(source);
  const after = everything();
  return {
    bytes,
    gone: before
      .filter((path) => !after.includes(path))
      .map((path) => relative(inRepo(), join(home, path)))
      .sort(),
  };
}

test('the list has each repository of a model, and its GGUF models', async () => {
  const files = { 'big/m-Q8_0-00001-of-00002': 12, copy: 64, 'm-F16': 16, 'm-Q4_0': 3, outside: 0, 'twin-F16': 16 };
  expect(await listCachedModels()).toMatchObject([
    {
      source: 'hf:org/model',
      bytes: 127,
      files: Object.entries(files).map(([name, bytes]) => ({ source: `hf:org/model/${name}.gguf`, bytes })),
    },
    { source: 'hf:org/model-2', bytes: 128, files: [] },
  ]);
  vi.stubEnv('HF_HUB_CACHE', join(home, 'absent'));
  expect(await listCachedModels()).toEqual([]);
});

test.each([
  [':q4_0', 3, ['blobs/older', 'blobs/q4', `snapshots/${OLD}/m-Q4_0.gguf`, `snapshots/${NEW}/m-Q4_0.gguf`]],
  [
    ':Q8_0',
    12,
    ['blobs/one', 'blobs/two', ...[1, 2].map((part) => `snapshots/${NEW}/big/m-Q8_0-0000${part}-of-00002.gguf`)],
  ],
  ['/m-F16.gguf', 0, [`snapshots/${NEW}/m-F16.gguf`]],
  ['/outside.gguf', 0, [`snapshots/${NEW}/outside.gguf`]],
  ['/copy.gguf', 64, [`snapshots/${NEW}/copy.gguf`]],
])('removing hf:org/model%s frees %i bytes, and touches nothing else', async (ending, bytes, gone) => {
  expect(await removing(`hf:org/model${ending}`)).toEqual({ bytes, gone });
});

test('removing a repository leaves its neighbours, and what its links point at', async () => {
  const { bytes, gone } = await removing('hf:org/model');
  expect([bytes, existsSync(inRepo()), gone.filter((path) => path.startsWith('..'))]).toEqual([127, false, []]);
});

test('blobs that were moved to a store elsewhere are left there', async () => {
  renameSync(inRepo('blobs'), join(home, 'store'));
  symlinkSync(join(home, 'store'), inRepo('blobs'));
  await removeCachedModel('hf:org/model:Q4_0');
  await removeCachedModel('hf:org/model');
  expect(readdirSync(join(home, 'store'))).toHaveLength(6);
});

test.each([
  ['hf:org/model:F16', 'INVALID_ARGUMENT'],
  ['hf:org/model:Q2_K', 'MODEL_NOT_FOUND'],
  ['hf:org/mode', 'MODEL_NOT_FOUND'],
  ['hf:org', 'INVALID_ARGUMENT'],
  ['hf:org/..', 'INVALID_ARGUMENT'],
  ['hf:org/model:', 'INVALID_ARGUMENT'],
  ['hf:org/model/config.json', 'INVALID_ARGUMENT'],
  ['hf:org/model/../../../mine.gguf', 'INVALID_ARGUMENT'],
  ['https://huggingface.co/org/model/blob/main/config.json', 'INVALID_ARGUMENT'],
  ['org/model', 'INVALID_ARGUMENT'],
])('removing %s is %s, and deletes nothing', async (source, code) => {
  const before = everything();
  await expect(removeCachedModel(source)).rejects.toMatchObject({ code });
  expect(everything()).toEqual(before);
});
