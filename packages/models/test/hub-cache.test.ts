// Caches that other clients, or earlier loads, have filled in part.
import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { openModel, resolveModel } from '@tokenstep/models';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { fixture } from '../../../test/support/sources';
import { COMMIT, etagOf, folderFiles, useHub, type HubBehaviour } from './mock-hub';

const FILES = folderFiles('llama');
const MODEL = 'hf:owner/repo';
const OPTIONAL = ['chat_template.jinja', 'generation_config.json', 'tokenizer_config.json'];
const local = await openModel(fixture('tiny/llama'));

function put(path: string, contents: Buffer | string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, contents);
  return path;
}

/** A cache of blobs, links and a ref alone, with no note of what is absent. */
async function cachedWithout(left: string[], behaviour?: HubBehaviour) {
  const hub = await useHub(FILES, behaviour);
  const snapshot = join(hub.repo, 'snapshots', COMMIT);
  mkdirSync(snapshot, { recursive: true });
  put(join(hub.repo, 'refs', 'main'), COMMIT);
  for (const [name, bytes] of Object.entries(FILES).filter(([name]) => !left.includes(name))) {
    put(join(hub.repo, 'blobs', etagOf(name, bytes)), bytes);
    symlinkSync(`../../blobs/${etagOf(name, bytes)}`, join(snapshot, name));
  }
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
  onTestFinished(() => warn.mockRestore());
  const fetched = () => hub.requests.filter(({ method }) => method === 'GET').map(({ url }) => url?.split('/').at(-1));
  return { ...hub, snapshot, warn, fetched };
}

const putTree = (repo: string) =>
  put(
    join(repo, 'trees', `${COMMIT}.json`),
    JSON.stringify({ format_version: 1, files: Object.fromEntries(Object.keys(FILES).map((name) => [name, {}])) }),
  );

async function expectWhole() {
  const { info, chatTemplate } = await openModel(MODEL);
  expect([info, chatTemplate]).toEqual([local.info, local.chatTemplate]);
}

test('the files that another client left out are fetched from the cached commit, once', async () => {
  const { requests, repo, fetched, warn } = await cachedWithout(OPTIONAL);
  await expectWhole();
  expect(fetched().sort()).toEqual(OPTIONAL);
  expect(requests.filter(({ url }) => !url?.includes(COMMIT))).toEqual([]);
  expect(readdirSync(join(repo, '.no_exist', COMMIT))).toEqual(['special_tokens_map.json']);
  requests.length = 0;
  await expectWhole();
  expect([requests, warn.mock.calls]).toEqual([[], []]);
});

test.each([
  ['.no_exist', (repo: string) => put(join(repo, '.no_exist', COMMIT, 'special_tokens_map.json'), '')],
  ['a list of files', putTree],
])('a file that is absent by %s costs no request', async (_, note) => {
  const { requests, repo } = await cachedWithout([]);
  note(repo);
  await expectWhole();
  expect(requests).toEqual([]);
});

test('a file that is known to exist is never done without', async () => {
  const { repo, behaviour } = await cachedWithout(['chat_template.jinja'], { token: 'secret' });
  putTree(repo);
  await expectError(resolveModel(MODEL), 'ACCESS_DENIED');
  vi.stubEnv('HF_HUB_OFFLINE', '1');
  await expectError(resolveModel(MODEL), 'MODEL_NOT_FOUND', /chat_template\.jinja.*HF_HUB_OFFLINE/);
  vi.stubEnv('HF_HUB_OFFLINE', '');
  behaviour.token = undefined;
  await expectWhole();
});

test('a file that the hub describes and then fails to send is an error', async () => {
  await cachedWithout(OPTIONAL, {
    intercept: ({ method }, response) => method === 'GET' && response.writeHead(500, { 'retry-after': '0' }).end(),
  });
  await expectError(resolveModel(MODEL), 'DOWNLOAD_FAILED', 'HTTP 500');
});

describe('a whole cache with no note of what is absent', () => {
  test('loads offline', async () => {
    const { requests, warn } = await cachedWithout([]);
    vi.stubEnv('HF_HUB_OFFLINE', '1');
    await expectWhole();
    expect([requests, warn.mock.calls]).toEqual([[], []]);
  });

  test.each<[string, HubBehaviour['intercept']]>([
    ['is out of reach', (_, response) => response.destroy()],
    ['refuses the token', (_, response) => response.writeHead(401).end()],
    ['does not know the commit', (_, response) => response.writeHead(404).end()],
    ['asks for a long wait', (_, response) => response.writeHead(429, { 'retry-after': '200' }).end()],
  ])('loads after one request when the hub %s, and notes nothing', async (_, intercept) => {
    const { requests, repo, warn } = await cachedWithout([], { intercept });
    await expectWhole();
    expect([requests.length, existsSync(join(repo, '.no_exist')), warn.mock.calls]).toEqual([1, false, []]);
  });

  test('loads when the note cannot be written', async () => {
    const { repo } = await cachedWithout([]);
    put(join(repo, '.no_exist'), 'not a folder');
    await expectWhole();
  });
});

test('offline, a folder that lacks what nearly every model has loads with a warning', async () => {
  const { warn } = await cachedWithout(OPTIONAL);
  vi.stubEnv('HF_HUB_OFFLINE', '1');
  await resolveModel(MODEL);
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/without tokenizer_config\.json.*hub in reach/)]]);
});

test('weights that lie in the snapshot with no blob are not fetched again', async () => {
  const { repo, snapshot, fetched } = await cachedWithout(Object.keys(FILES));
  for (const name of Object.keys(FILES)) if (name !== 'tokenizer.json') put(join(snapshot, name), FILES[name]);
  rmSync(join(repo, 'refs'), { recursive: true });
  await expectWhole();
  expect(fetched()).toEqual(['tokenizer.json']);
});

test('a download clears the partial files that have lain for a week, but for the one that it goes on with', async () => {
  const bytes = FILES['model-00001-of-00002.safetensors'];
  const { home, repo, ranges } = await useHub({ 'm.gguf': bytes });
  const other = join(home, 'hub', 'models--other--repo', 'blobs');
  const aged = (path: string, days: number) => {
    const time = new Date(Date.now() - days * 86_400_000);
    utimesSync(put(path, bytes.subarray(0, 100)), time, time);
  };
  const kept = [
    `${'1'.repeat(64)}.incomplete`,
    '2'.repeat(64),
    `${'3'.repeat(64)}.0a1b2c3d.incomplete`,
    'x.incomplete',
  ];
  for (const [index, name] of kept.entries()) aged(join(other, name), index === 0 ? 6 : 30);
  aged(join(other, `${'4'.repeat(64)}.incomplete`), 8);
  aged(join(repo, 'blobs', `${etagOf('m.gguf', bytes)}.incomplete`), 30);
  await resolveModel(`${MODEL}/m.gguf`);
  expect([readdirSync(other), ranges()]).toEqual([kept, ['bytes=100-']]);
});
