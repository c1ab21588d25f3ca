// HTTPS through a proxy, from end to end. Node reads NODE_EXTRA_CA_CERTS as it starts, so each load is a process.
import { execFile, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline, type Duplex } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { mockHub, NO_SETTINGS, startServer } from './mock-hub';

const gguf = readFileSync(fixture('tiny/llama.gguf'));
const LOADER = `
  import { resolveModel } from '@tokenstep/models';
  process.stdout.write(await resolveModel('hf:owner/repo/m.gguf').catch((error) => error.message));`;

/** One certificate serves the hub, which is `hub.test`, and the proxy, which is the loopback address. */
function makeCertificate() {
  const folder = scratchFolder();
  const args = 'req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test'.split(' ');
  spawnSync('openssl', [...args, '-addext', 'subjectAltName=DNS:hub.test,IP:127.0.0.1'], { cwd: folder });
  const path = join(folder, 'cert');
  return { path, cert: readFileSync(path), key: readFileSync(join(folder, 'key')) };
}

function relay(socket: Duplex, port: number) {
  pipeline(socket, connect(port, '127.0.0.1'), socket, () => undefined);
}

/** Loads from a hub that only the proxy can find. Its first download is cut. */
async function loadThroughProxy(scheme: string, variables: Record<string, string> = {}) {
  const { path, ...identity } = makeCertificate();
  const { endpoint, requests } = await mockHub({ 'm.gguf': gguf }, { token: 'secret', cuts: [1000] });
  const hubPort = await startServer(
    createTlsServer(identity, (socket) => relay(socket, Number(new URL(endpoint).port))),
  );

  const tunnels: unknown[] = [];
  const proxy = scheme === 'https' ? createSecureServer(identity) : createServer();
  proxy.on('connect', ({ url, headers }, socket) => {
    tunnels.push([url, headers['proxy-authorization'], headers.authorization]);
    socket.write('HTTP/1.1 200 Connection established\r\n\r\n');
    relay(socket, hubPort);
  });

  const env = {
    ...process.env,
    ...NO_SETTINGS,
    HF_HOME: scratchFolder(),
    HF_ENDPOINT: 'https://hub.test',
    HF_TOKEN: 'secret',
    HTTPS_PROXY: `${scheme}://me:100%@127.0.0.1:${await startServer(proxy)}`,
    NODE_EXTRA_CA_CERTS: path,
    ...variables,
  };
  const cwd = fileURLToPath(new URL('../../..', import.meta.url));
  const args = ['--import', 'tsx', '--input-type', 'module', '-e', LOADER];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd, env });
  return { stdout, tunnels, requests };
}

describe.runIf(spawnSync('openssl', ['version']).status === 0)('a tunnel', () => {
  test.each(['http', 'https'])('through an %s proxy carries the token, and a cut download resumes', async (scheme) => {
    const { stdout, tunnels, requests } = await loadThroughProxy(scheme);
    expect(readFileSync(stdout).equals(gguf)).toBe(true);
    expect(requests.map(({ range }) => range)).toEqual([undefined, undefined, 'bytes=1000-']);
    expect(tunnels).toEqual(Array(3).fill(['hub.test:443', `Basic ${btoa('me:100%')}`, undefined]));
  });

  test.each([
    ['that nobody vouches for', { NODE_EXTRA_CA_CERTS: '' }, 'NODE_EXTRA_CA_CERTS'],
    ['for another name', { HF_ENDPOINT: 'https://other.test' }, 'other.test. is not in the cert'],
  ])('to a host with a certificate %s carries nothing, and is not tried again', async (_, variables, message) => {
    const { stdout, tunnels, requests } = await loadThroughProxy('http', variables);
    expect(stdout).toContain(message);
    expect([tunnels.length, requests]).toEqual([1, []]);
  });
});
