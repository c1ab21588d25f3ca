import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { Client, credentials } from '@grpc/grpc-js';
import { remote, serveStage, split, type RemoteOptions } from '@tokenstep/backend-split';
import { generate } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { service as healthService } from 'grpc-health-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { editedFolder } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { RawSession } from './raw-session';
import { certificate, oneThread, served } from './stages';

const LLAMA = fixture('tiny/llama');
const secret = 'a secret of sixteen, with an é';

async function tokensThrough(address: string, options?: RemoteOptions) {
  await using model = await split([remote(address, options)], { deadlineMs: 1000 }).load(LLAMA);
  return (await generate(model, { prompt: [1, 2], maxTokens: 3, ignoreEos: true })).tokens;
}

test('a stage listens on loopback, and anywhere else only with a secret and a choice of transport', async () => {
  expect((await served(LLAMA)).server.address).toMatch(/^127\.0\.0\.1:\d+$/);
  const start = (options: object) => serveStage(oneThread(), LLAMA, { port: 0, ...options });
  for (const host of ['0.0.0.0', '::', '127.0.0.1.example']) {
    await expectError(start({ host, plainText: true }), 'INVALID_ARGUMENT', /needs a secret/);
    await expectError(start({ host, secret: ' \n', plainText: true }), 'INVALID_ARGUMENT', /needs a secret/);
    await expectError(start({ host, secret }), 'INVALID_ARGUMENT', /needs TLS/);
  }
  await expectError(start({ secret: 'short' }), 'INVALID_ARGUMENT', /at least 16/);
  await expectError(start({ tls: { ...certificate(), key: certificate().key } }), 'INVALID_ARGUMENT', /matching pair/);
  const port = Number((await served(LLAMA)).server.address.split(':')[1]);
  await expectError(start({ port }), 'BACKEND_UNAVAILABLE', /Cannot listen/);
});

test('with TLS and a secret, it serves only a driver that has both right', async () => {
  const tls = certificate();
  const { server } = await served(LLAMA, { secret: `${secret}\n`, tls });
  const address = server.address.replace('127.0.0.1', 'localhost');
  expect(await tokensThrough(address, { secret, ca: tls.cert })).toHaveLength(3);
  for (const wrong of [undefined, `${secret}!`])
    await expectError(tokensThrough(address, { secret: wrong, ca: tls.cert }), 'ACCESS_DENIED', /same secret/);
  await expectError(tokensThrough(address, { secret, ca: certificate().cert }), 'BACKEND_UNAVAILABLE', /certificate/);
  await expectError(tokensThrough(address, { secret }), 'BACKEND_UNAVAILABLE', /without TLS/);
  expect(inspect(remote(address, { secret }), { depth: 9, showHidden: true })).not.toContain(secret);
});

test("the secret may come from the environment, and guards sessions but not gRPC's health service", async () => {
  vi.stubEnv('TOKENSTEP_STAGE_SECRET', secret);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { server } = await served(LLAMA);
  expect(await tokensThrough(server.address)).toHaveLength(3);
  await expect(new RawSession(server.address).open(LLAMA)).rejects.toThrow(/UNAUTHENTICATED|has ended/);
  await vi.waitFor(() => expect(server.sessions).toEqual([]));

  const client = new Client(server.address, credentials.createInsecure());
  onTestFinished(() => client.close());
  const { path, requestSerialize, responseDeserialize } = healthService.Check;
  const health = await new Promise((resolve) =>
    client.makeUnaryRequest(path, requestSerialize, responseDeserialize, { service: '' }, (error, answer) =>
      resolve(error ?? answer),
    ),
  );
  expect(health).toEqual({ status: 'SERVING' });
});

test('a driver uses TLS for any address but loopback', () => {
  const isPlain = (address: string) => (remote(address) as never as { settings(): RemoteOptions }).settings().plainText;
  expect(['localhost:1', '127.0.0.9:1', '[::1]:1'].map(isPlain)).toEqual([true, true, true]);
  expect(['10.0.0.2:1', 'stage.example:1', '127.0.0.1.example:1'].map(isPlain)).toEqual([false, false, false]);
});

test('the handshake refuses one changed bit of a weight, another configuration and another release', async () => {
  const changed = editedFolder('llama');
  const name = 'model.layers.1.mlp.up_proj.weight';
  const path = join(changed, readFixture('tiny/llama/model.safetensors.index.json').weight_map[name]);
  const bytes = readFileSync(path);
  const headerEnd = 8 + Number(bytes.readBigUInt64LE());
  const header = JSON.parse(bytes.toString('utf8', 8, headerEnd));
  bytes[headerEnd + header[name].data_offsets[0]] ^= 1;
  writeFileSync(path, bytes);
  const { server } = await served(changed);
  await expectError(tokensThrough(server.address), 'MODEL_MISMATCH', /other weights, in .*layers\.1.*up_proj/);
  await vi.waitFor(() => expect(server.sessions).toEqual([]));

  const otherNorm = await served(editedFolder('llama', { 'config.json': { rms_norm_eps: 0.01 } }));
  await expectError(tokensThrough(otherNorm.server.address), 'MODEL_MISMATCH', /another model/);
  const { failure } = await new RawSession(server.address).open(LLAMA, { release: '99.0.0' });
  expect(failure).toMatchObject({ code: 'BACKEND_MISMATCH', message: expect.stringMatching(/99\.0\.0.*same version/) });
});

test('a session takes the place of an earlier one of the same driver', async () => {
  const { server } = await served(LLAMA);
  for (const name of ['a', 'b', 'a']) await new RawSession(server.address).open(LLAMA, { name });
  expect(server.sessions).toHaveLength(2);
});

test('mistakes in the arguments are named', async () => {
  for (const address of ['host', 'host:0', 'host:70000', 'unix:/a', 'http://host:1'])
    await expectError(() => remote(address), 'INVALID_ARGUMENT', /a host and a port/);
  await expectError(() => remote('host:1', { ca: 'ca.pem' }), 'INVALID_ARGUMENT', /contents/);
  await expectError(() => split([]), 'INVALID_ARGUMENT', /stages/);
  await expectError(() => split([scriptedBackend()]), 'INVALID_ARGUMENT', /cpu\(\) or cuda\(\)/);
  await expectError(() => split([oneThread()], { layers: [1, 1] }), 'INVALID_ARGUMENT', /one for each stage/);
});

test('a load that is aborted leaves nothing on its stages', async () => {
  const { server, stage } = await served(LLAMA);
  const controller = new AbortController();
  const loading = split([oneThread(), stage]).load(LLAMA, {
    signal: controller.signal,
    onProgress: () => controller.abort('stop'),
  });
  await expect(loading).rejects.toBe('stop');
  await (await split([stage]).load(LLAMA)).dispose();
  await vi.waitFor(() => expect(server.sessions).toEqual([]));
});
