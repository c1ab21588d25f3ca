import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { LoadProgress } from '@tokenstep/core';
import { openModel, resolveModel } from '@tokenstep/models';
import { describe, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { splitGguf, tinyGguf } from '../../../test/support/gguf';
import { fixture } from '../../../test/support/sources';
import { etagOf, folderFiles, useHub, type HubBehaviour } from './mock-hub';

const gguf = readFileSync(fixture('tiny/llama.gguf'));
const FOLDER = folderFiles('llama');
const FILES = { 'small/a b.gguf': gguf, 'other.gguf': readFileSync(fixture('tiny/gpt2.gguf')) };
const FILE = 'hf:owner/repo/small/a b.gguf';

async function setUp(files: Record<string, Buffer>, behaviour?: HubBehaviour) {
  const hub = await useHub(files, behaviour);
  return { ...hub, blob: join(hub.repo, 'blobs', etagOf('.gguf', gguf)) };
}

const isWhole = async (path: Promise<string>) => readFileSync(await path).equals(gguf);

describe.each([{ redirects: true }, { redirects: false }])('a hub with %o', (kind) => {
  test("fills Hugging Face's cache layout with a sharded model, which then loads with no request", async () => {
    const { repo, requests } = await setUp({ ...FOLDER, 'unwanted.gguf': gguf }, kind);
    expect((await openModel('hf:owner/repo')).tokenizer.hasChatTemplate).toBe(true);
    const snapshot = join(repo, 'snapshots', readFileSync(join(repo, 'refs', 'main'), 'utf8'));
    expect(readdirSync(snapshot)).toEqual(Object.keys(FOLDER));
    expect(readlinkSync(join(snapshot, 'config.json'))).toBe(`../../blobs/${etagOf('', FOLDER['config.json'])}`);
    requests.length = 0;
    expect([await resolveModel('hf:owner/repo'), requests]).toEqual([snapshot, []]);
  });

  test('resumes after cut connections, and reports progress', async () => {
    const { ranges } = await setUp(FILES, { ...kind, cuts: [1000, 5000] });
    const progress: LoadProgress[] = [];
    expect(await isWhole(resolveModel(FILE, { onProgress: (event) => progress.push(event) }))).toBe(true);
    expect(ranges()).toEqual([undefined, 'bytes=1000-', 'bytes=6000-']);
    expect(progress.at(-1)).toEqual({
      stage: 'download',
      name: 'small/a b.gguf',
      bytes: gguf.length,
      totalBytes: gguf.length,
    });
  });

  test('discards a file with the wrong hash', async () => {
    const { repo } = await setUp(FILES, { ...kind, corrupts: true });
    await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', 'hash');
    expect(readdirSync(join(repo, 'blobs'))).toEqual([]);
  });
});

test('the token goes to the hub and never to the storage host', async () => {
  const { requests, home } = await setUp(FILES, { redirects: true, token: 'secret' });
  await expectError(resolveModel(FILE), 'ACCESS_DENIED', 'HF_TOKEN');
  writeFileSync(join(home, 'token'), 'secret\n');
  await resolveModel('hf:owner/repo/other.gguf');
  writeFileSync(join(home, 'token'), 'stale');
  vi.stubEnv('HF_TOKEN', 'secret');
  await resolveModel(FILE);
  expect(requests.filter(({ host }) => host === 'storage').map(({ authorization }) => authorization)).toEqual([
    undefined,
    undefined,
  ]);
});

test("an abort rejects with the signal's reason, and keeps what had come", async () => {
  const { blob } = await setUp(FILES, { cuts: [1000] });
  const controller = new AbortController();
  await expect(
    resolveModel(FILE, { signal: controller.signal, onProgress: () => controller.abort('why') }),
  ).rejects.toBe('why');
  expect(readFileSync(`${blob}.incomplete`)).toHaveLength(1000);
});

test('an error from onProgress passes through', async () => {
  await setUp(FILES);
  await expect(resolveModel(FILE, { onProgress: () => JSON.parse('{') })).rejects.toBeInstanceOf(SyntaxError);
});

test.each([
  ['a server that ignores ranges', gguf.subarray(0, 999), { ignoresRanges: true }],
  ['a damaged partial file', Buffer.alloc(999), {}],
  ['a partial file that is too long', Buffer.concat([gguf, gguf]), {}],
  ['a partial file that is whole', gguf, {}],
])('%s still ends in the right bytes', async (_, partial, behaviour) => {
  const { blob, repo } = await setUp(FILES, behaviour);
  mkdirSync(join(repo, 'blobs'), { recursive: true });
  writeFileSync(`${blob}.incomplete`, partial);
  expect(await isWhole(resolveModel(FILE))).toBe(true);
});

test('loads of one file at the same time all succeed', async () => {
  await setUp(FILES, { cuts: [3000] });
  expect(await Promise.all([1, 2, 3].map(() => isWhole(resolveModel(FILE))))).toEqual([true, true, true]);
});

test('a download that ends late does not give its name to one that began later', async () => {
  const [first, second] = [new AbortController(), new AbortController()];
  const gates = [first, second].map(({ signal }) => once(signal, 'abort'));
  const { blob } = await setUp(FILES, { pause: async () => gates.shift() });
  const loads = [resolveModel(FILE), resolveModel(FILE)];
  await expect.poll(() => gates.length, { timeout: 60_000 }).toBe(0);
  first.abort();
  await Promise.race(loads);
  // What a third process leaves, if it looked for the blob just before that appeared.
  writeFileSync(`${blob}.incomplete`, gguf.subarray(0, 10));
  second.abort();
  expect(await Promise.all(loads.map(isWhole))).toEqual([true, true]);
  expect(readFileSync(blob).equals(gguf)).toBe(true);
});

test('a file of unknown size is whole after a cut, and a bad one leaves nothing', async () => {
  const { behaviour, repo } = await setUp(FILES, { hidesSizes: true, corrupts: true });
  await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', 'hash');
  expect(readdirSync(join(repo, 'blobs'))).toEqual([]);
  Object.assign(behaviour, { corrupts: false, cuts: [1000] });
  expect(await isWhole(resolveModel(FILE))).toBe(true);
});

describe('a pasted address', () => {
  const PAGE = 'https://huggingface.co/owner/repo';

  test.each([
    `${PAGE}/blob/main/small/a%20b.gguf`,
    `${PAGE}/resolve/main/small/a%20b.gguf?download=true`,
    `${PAGE}/tree/main?show_file_info=small%2Fa+b.gguf`,
    `${PAGE}?show_file_info=small%2Fa+b.gguf`,
    ' hf.co/owner/repo/blob/main/small/a b.gguf#top\n',
    'hf://owner/repo/small/a b.gguf',
  ])('%j is the file', async (address) => {
    await setUp(FILES);
    expect(await resolveModel(address)).toBe(await resolveModel(FILE));
  });

  test.each(['', '/', '/tree/main', '?library=transformers', '/blob/main/config.json'])(
    'of the page and %j is the folder',
    async (ending) => {
      await setUp(FOLDER);
      expect(await resolveModel(PAGE + ending)).toBe(await resolveModel('hf:owner/repo'));
    },
  );

  test.each(['v1.0', 'refs%2Fpr%2F3', 'b'.repeat(40)])('keeps the revision %s apart from main', async (revision) => {
    const { behaviour, requests } = await setUp(FILES);
    const [main, address] = [await resolveModel(FILE), `${PAGE}/blob/${revision}/small/a%20b.gguf`];
    behaviour.commit = 'b'.repeat(40);
    const path = await resolveModel(address);
    expect([path, requests.at(-1)?.url]).toEqual([
      main.replace('a'.repeat(40), 'b'.repeat(40)),
      `/owner/repo/resolve/${revision}/small/a%20b.gguf`,
    ]);
    vi.stubEnv('HF_HUB_OFFLINE', '1');
    expect([await resolveModel(address), await resolveModel(FILE)]).toEqual([path, main]);
  });

  test('that is no model, or would climb out of the cache, is refused with no request', async () => {
    const { endpoint, requests } = await setUp(FILES);
    const endings = ['/discussions/1', '/tree/main/onnx', '/blob/../a.gguf', '/blob/main/..%2F..%2Fa.gguf', '/%'];
    const others = ['https://huggingface.co/datasets/owner/repo', `${endpoint}/a.gguf`];
    for (const address of [...endings.map((ending) => PAGE + ending), ...others])
      await expectError(resolveModel(address), 'INVALID_ARGUMENT', 'address');
    expect(requests).toEqual([]);
  });
});

test('an adapter is named before its weights are fetched', async () => {
  await setUp({ 'adapter_config.json': Buffer.from('{}'), 'adapter_model.safetensors': gguf });
  await expectError(resolveModel('hf:owner/repo'), 'UNSUPPORTED_MODEL', 'LoRA adapter');
});

test("a name in the hub's lists cannot lead out of the cache", async () => {
  const index = Buffer.from('{"weight_map":{"a":"../../../../a.safetensors"}}');
  const { home } = await setUp({ ...FOLDER, 'model.safetensors.index.json': index, '../../../../m-Q8_0.gguf': gguf });
  await expectError(resolveModel('hf:owner/repo:Q8_0'), 'MODEL_NOT_FOUND');
  await expectError(resolveModel('hf:owner/repo'), 'INVALID_MODEL', 'beside it');
  expect(readdirSync(home)).toEqual(['hub']);
});

test('offline, cached files load, even from an older commit, and others say why not', async () => {
  const { behaviour, requests } = await setUp(FILES);
  await resolveModel(FILE);
  behaviour.commit = 'b'.repeat(40);
  await resolveModel('hf:owner/repo/other.gguf');
  vi.stubEnv('HF_HUB_OFFLINE', '1');
  requests.length = 0;
  expect(await isWhole(resolveModel(FILE))).toBe(true);
  await expectError(resolveModel('hf:owner/repo'), 'MODEL_NOT_FOUND', 'HF_HUB_OFFLINE');
  expect(requests).toEqual([]);
});

test('what is missing is named, with the files to choose from', async () => {
  await setUp(FILES);
  await expectError(resolveModel('hf:owner/absent'), 'MODEL_NOT_FOUND', 'hf:owner/absent was not found');
  await expectError(resolveModel('hf:owner/repo'), 'MODEL_NOT_FOUND', 'small/a b.gguf, other.gguf');
  await expectError(resolveModel('hf:owner/repo/c.gguf'), 'MODEL_NOT_FOUND', 'has no c.gguf');
});

test('an unsupported architecture is refused before its weights are fetched', async () => {
  const { requests } = await setUp({ ...FOLDER, 'config.json': Buffer.from('{"model_type":"t5"}') });
  await expectError(resolveModel('hf:owner/repo'), 'UNSUPPORTED_MODEL', "'t5'");
  expect(requests.filter(({ url }) => !url?.endsWith('config.json'))).toEqual([]);
});

test('nothing from a source or a server becomes a path outside the cache', async () => {
  await setUp(FILES, { commit: '../../escape' });
  await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', 'HF_ENDPOINT');
  for (const source of ['hf:owner', 'hf:../repo', 'hf:owner/repo/../a.gguf', 'hf:owner/repo/config.json']) {
    await expectError(resolveModel(source), 'INVALID_ARGUMENT', 'hf:owner/repo');
  }
});

describe('a tag', () => {
  const names = [
    'm-BF16',
    'm-F16',
    'm-IQ4_XS',
    'm-Q4_K_M',
    'm-Q4_K',
    'm-Q8_0',
    'a/mmproj-Q8_0',
    'm.q6_k',
    'm-UD-Q2_K_XL',
  ];
  const files = Object.fromEntries(names.map((name) => [`${name}.gguf`, gguf]));

  test.each([
    ['Q4_K_M', 'm-Q4_K_M'],
    ['q4_k', 'm-Q4_K'],
    ['Q6_K', 'm.q6_k'],
    ['F16', 'm-F16'],
    ['Q8_0', 'm-Q8_0'],
    ['UD-Q2_K_XL', 'm-UD-Q2_K_XL'],
  ])('%s picks %s, and finds it again offline', async (tag, name) => {
    await setUp(files);
    await resolveModel('hf:owner/repo/m-BF16.gguf');
    const path = await resolveModel(`hf:owner/repo:${tag}`);
    expect(basename(path)).toBe(`${name}.gguf`);
    vi.stubEnv('HF_HUB_OFFLINE', '1');
    expect(await resolveModel(`hf:owner/repo:${tag}`)).toBe(path);
  });

  test('that no file has lists the files', async () => {
    await setUp(files);
    await expectError(resolveModel('hf:owner/repo:Q5_K_M'), 'MODEL_NOT_FOUND', /Q5_K_M.*m-Q4_K_M\.gguf/);
    for (const bad of [':', ':(a', ':../a', '/a.gguf:Q8_0'])
      await expectError(resolveModel(`hf:owner/repo${bad}`), 'INVALID_ARGUMENT');
  });
});

test.each([':Q8_0', '/Q8_0/m-Q8_0-00002-of-00003.gguf'])('%s fetches every part of a split file', async (ending) => {
  const { requests } = await setUp(splitGguf(await tinyGguf('llama'), 'Q8_0/m-Q8_0', 3));
  const source = `hf:owner/repo${ending}`;
  const { info } = await openModel(fixture('tiny/llama.gguf'));
  expect((await openModel(source)).info).toEqual(info);

  // A download that stopped between parts goes on.
  rmSync(join(dirname(await resolveModel(source)), 'm-Q8_0-00003-of-00003.gguf'));
  expect((await openModel(source)).info).toEqual(info);
  requests.length = 0;
  await openModel(source);
  expect(requests).toEqual([]);
});

test('a model that reads bytes needs no tokenizer', async () => {
  const names = ['config.json', 'model.safetensors'];
  await setUp(Object.fromEntries(names.map((name) => [name, readFileSync(fixture(`tiny/bdh/${name}`))])));
  const path = await resolveModel('hf:owner/repo');
  vi.stubEnv('HF_HUB_OFFLINE', '1');
  expect(await resolveModel('hf:owner/repo')).toBe(path);
  expect((await openModel(path)).tokenizer.encode('a')).toEqual([97]);
});
