import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { resolveModel } from '@tokenstep/models';
import { expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { COMMIT, stubVariables, useHub } from './mock-hub';

const FILES = { 'm.gguf': readFileSync(fixture('tiny/llama.gguf')) };
const FILE = 'hf:owner/repo/m.gguf';

test.each([
  ['new', ['HF_TOKEN', 'HUGGING_FACE_HUB_TOKEN', 'HF_TOKEN_PATH']],
  ['old', ['HUGGING_FACE_HUB_TOKEN', 'HF_TOKEN_PATH']],
  ['elsewhere', ['HF_TOKEN_PATH']],
  ['saved', []],
])('the token is the %s one under %j', async (token, names) => {
  const { home, requests } = await useHub(FILES);
  writeFileSync(join(home, 'token'), 'saved');
  const values: Record<string, string> = {
    HF_TOKEN: 'new',
    HUGGING_FACE_HUB_TOKEN: 'old',
    HF_TOKEN_PATH: scratchFile('token', 'elsewhere\r\n'),
  };
  for (const name of names) vi.stubEnv(name, values[name]);
  await resolveModel(FILE);
  expect(requests.map(({ authorization }) => authorization)).toEqual([`Bearer ${token}`, `Bearer ${token}`]);
});

test('HF_HUB_DISABLE_IMPLICIT_TOKEN keeps every token back, and a refusal says so', async () => {
  const { home, requests } = await useHub(FILES, { token: 'secret' });
  writeFileSync(join(home, 'token'), 'secret');
  stubVariables({ HF_TOKEN: 'secret', HF_HUB_DISABLE_IMPLICIT_TOKEN: 'True' });
  await expectError(resolveModel(FILE), 'ACCESS_DENIED', 'unset HF_HUB_DISABLE_IMPLICIT_TOKEN');
  expect(requests).toMatchObject([{ authorization: undefined }]);
});

test.each([
  ['HF_TOKEN', () => 'hf_secret\nmore'],
  ['HF_TOKEN', () => '“hf_secret”'],
  ['HF_ENDPOINT', (endpoint: string) => endpoint.replace('//', '//me:hf_secret@')],
])('a %s that cannot be sent is named and not quoted, and a cached model still loads', async (name, value) => {
  const { endpoint, requests } = await useHub(FILES);
  const path = await resolveModel(FILE);
  requests.length = 0;
  vi.stubEnv(name, value(endpoint));
  const loading = resolveModel('hf:owner/repo/other.gguf');
  await expectError(loading, 'INVALID_ARGUMENT', name);
  expect(inspect(await loading.catch((error: unknown) => error), { depth: null })).not.toContain('hf_secret');
  expect([await resolveModel(FILE), requests]).toEqual([path, []]);
});

test.each([
  ['new', { HF_HUB_CACHE: '$BASE/new', HUGGINGFACE_HUB_CACHE: '$BASE/old' }],
  ['old', { HUGGINGFACE_HUB_CACHE: '${BASE}/old' }],
  ['home/hub', { HF_HOME: '$BASE/home', XDG_CACHE_HOME: '$BASE' }],
  ['huggingface/hub', { HF_HOME: '', XDG_CACHE_HOME: '$BASE' }],
])('the cache is %s under %j', async (cache, variables) => {
  await useHub(FILES);
  const base = scratchFolder();
  stubVariables({ BASE: base, ...variables });
  expect(await resolveModel(FILE)).toBe(join(base, cache, 'models--owner--repo', 'snapshots', COMMIT, 'm.gguf'));
});

test('TRANSFORMERS_OFFLINE counts unless HF_HUB_OFFLINE is set', async () => {
  await useHub(FILES);
  vi.stubEnv('TRANSFORMERS_OFFLINE', '1');
  await expectError(resolveModel(FILE), 'MODEL_NOT_FOUND', 'TRANSFORMERS_OFFLINE is set');
  vi.stubEnv('HF_HUB_OFFLINE', '0');
  await resolveModel(FILE);
});

test('a timeout is a number, of any size', async () => {
  await useHub(FILES, { pause: () => new Promise((resolve) => setTimeout(resolve, 20)) });
  vi.stubEnv('HF_HUB_DOWNLOAD_TIMEOUT', '1m');
  await expectError(resolveModel(FILE), 'INVALID_ARGUMENT', 'HF_HUB_DOWNLOAD_TIMEOUT must be a number of seconds');
  stubVariables({ HF_HUB_DOWNLOAD_TIMEOUT: '1500000000', HF_HUB_ETAG_TIMEOUT: '1500000000' });
  await resolveModel(FILE);
});
