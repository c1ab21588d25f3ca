import { readFileSync } from 'node:fs';
import { createServer, request as forward, type IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { inspect } from 'node:util';
import { resolveModel } from '@tokenstep/models';
import { expect, onTestFinished, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { fixture } from '../../../test/support/sources';
import { LIMITS } from '../src/limits';
import { proxyFor } from '../src/hub/proxy';
import { listen, NO_SETTINGS, stubVariables, useHub } from './mock-hub';

vi.mock('node:timers/promises', async (original) => ({ ...(await original<object>()), setTimeout: async () => {} }));

const gguf = readFileSync(fixture('tiny/llama.gguf'));
const FILE = 'hf:owner/repo/m.gguf';

/** Forwards plain HTTP. It opens no tunnel: `onTunnel` answers each request for one. */
async function mockProxy(onTunnel?: (socket: Duplex) => unknown) {
  const seen: IncomingMessage[] = [];
  const server = createServer().on('connect', (request, socket) => {
    seen.push(request);
    onTestFinished(() => void socket.destroy());
    onTunnel?.(socket.on('error', () => undefined));
  });
  const address = await listen((request, response) => {
    seen.push(request);
    const { method, headers } = request;
    const onward = forward(String(request.url), { method, headers }, (answer) => {
      response.writeHead(Number(answer.statusCode), answer.headers);
      answer.on('error', () => response.destroy()).pipe(response);
    });
    onward.on('error', () => response.destroy()).end();
  }, server);
  return { address, seen };
}

test('every request goes through the proxy, with its login, and a cut download resumes', async () => {
  const { requests } = await useHub({ 'm.gguf': gguf }, { redirects: true, cuts: [1000] });
  const { address, seen } = await mockProxy();
  vi.stubEnv('HTTP_PROXY', address.replace('//', '//me:p%40ss@'));
  expect(readFileSync(await resolveModel(FILE)).equals(gguf)).toBe(true);
  const login = `Basic ${btoa('me:p@ss')}`;
  expect(seen.map(({ headers }) => headers['proxy-authorization'])).toEqual(requests.map(() => login));
});

test('a download that falls silent behind a proxy is resumed', async () => {
  const pauses = [new Promise(() => undefined)];
  const { ranges } = await useHub({ 'm.gguf': gguf }, { pause: async () => pauses.shift() });
  stubVariables({ HTTP_PROXY: (await mockProxy()).address, HF_HUB_DOWNLOAD_TIMEOUT: '0.3' });
  expect(readFileSync(await resolveModel(FILE)).equals(gguf)).toBe(true);
  expect(ranges()).toContain('bytes=1000-');
});

test('an abort ends a download through a proxy', async () => {
  await useHub({ 'm.gguf': gguf }, { pause: () => new Promise(() => undefined) });
  stubVariables({ HTTP_PROXY: (await mockProxy()).address, HF_HUB_DOWNLOAD_TIMEOUT: '1000' });
  const controller = new AbortController();
  const onProgress = () => controller.abort('enough');
  await expect(resolveModel(FILE, { signal: controller.signal, onProgress })).rejects.toBe('enough');
});

test('NO_PROXY is applied to each host of a redirect', async () => {
  const { endpoint, storage } = await useHub({ 'm.gguf': gguf }, { redirects: true });
  const { address, seen } = await mockProxy();
  stubVariables({ ALL_PROXY: address, NO_PROXY: new URL(endpoint).host, HF_TOKEN: 'secret' });
  await resolveModel(FILE);
  expect(seen.map(({ url, headers }) => [url, headers.authorization])).toEqual([[`${storage}/m.gguf`, undefined]]);
});

test.each<[string, (socket: Duplex) => unknown, number]>([
  ['wants another login', (socket) => socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n'), 1],
  ['cannot reach the hub', (socket) => socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'), LIMITS.tries],
  ['hangs up', (socket) => socket.destroy(), LIMITS.tries],
])('a proxy for HTTPS that %s is named, and is never shown the token', async (_, onTunnel, tries) => {
  const { endpoint } = await useHub({});
  const { address, seen } = await mockProxy(onTunnel);
  stubVariables({
    HF_ENDPOINT: endpoint.replace('http:', 'https:'),
    HF_TOKEN: 'secret',
    HTTPS_PROXY: address.replace('//', '//me:secret@'),
  });
  const loading = resolveModel(FILE);
  await expectError(loading, 'DOWNLOAD_FAILED', `the proxy ${address} in HTTPS_PROXY`);
  expect(inspect(await loading.catch((error: unknown) => error), { depth: null })).not.toContain('secret');
  const asked = seen.map(({ url, headers }) => [url, headers.authorization]);
  expect(asked).toEqual(Array(tries).fill([new URL(endpoint).host, undefined]));
});

test('a proxy that never answers is given up on, and its connections are closed', async () => {
  const { endpoint } = await useHub({});
  const { address, seen } = await mockProxy((socket) => socket.resume().on('end', () => socket.destroy()));
  stubVariables({
    HF_ENDPOINT: endpoint.replace('http:', 'https:'),
    https_proxy: address,
    HF_HUB_ETAG_TIMEOUT: '0.05',
  });
  await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', /sent nothing.*https_proxy/);
  await expect.poll(() => seen.every(({ socket }) => socket.destroyed), { timeout: 60_000 }).toBe(true);
});

test.each<[Record<string, string>, string | undefined]>([
  [{ HTTPS_PROXY: 'a.test:3128', ALL_PROXY: 'http://b.test' }, 'http://a.test:3128'],
  [{ ALL_PROXY: 'https://b.test' }, 'https://b.test'],
  [{ HTTP_PROXY: 'http://a.test' }, undefined],
])('under %j the proxy for HTTPS is %s', (variables, address) => {
  stubVariables({ ...NO_SETTINGS, ...variables });
  expect(proxyFor(new URL('https://hub.test'))?.address).toBe(address);
});

test.each([
  ['*', 'hub.test', true],
  ['other.test, HUB.test', 'hub.test', true],
  ['hub.test', 'cdn.hub.test', true],
  ['.hub.test', 'cdn.hub.test', true],
  ['*.hub.test', 'cdn.hub.test', true],
  ['hub.test', 'github.test', false],
  ['hub.test:443', 'hub.test', true],
  ['hub.test:8443', 'hub.test', false],
  ['other.test,,', 'hub.test.', false],
  ['192.0.2.0/24', '192.0.2.7', true],
  ['192.0.2.0/30,192.0.2.0/99', '192.0.2.7', false],
  ['::1', '[::1]:8080', true],
  ['[::1]:8080', '[::1]:8080', true],
])('whether NO_PROXY=%s covers %s is %s', (exceptions, host, isDirect) => {
  stubVariables({ ...NO_SETTINGS, HTTPS_PROXY: 'http://proxy.test', NO_PROXY: exceptions });
  expect(proxyFor(new URL(`https://${host}`)) === undefined).toBe(isDirect);
});

test('a SOCKS proxy is refused, and not gone around', async () => {
  const { requests } = await useHub({ 'm.gguf': gguf });
  vi.stubEnv('ALL_PROXY', 'socks5://me:secret@proxy.test:1080');
  await expectError(resolveModel(FILE), 'INVALID_ARGUMENT', /^ALL_PROXY .*NO_PROXY.*socks5:\/\/proxy\.test/);
  expect(requests).toEqual([]);
});
