import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from 'node:http';
import type { AddressInfo, Server } from 'node:net';
import { join } from 'node:path';
import { scheduler } from 'node:timers/promises';
import { onTestFinished, vi } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';

export const COMMIT = 'a'.repeat(40);

/** A tiny model's folder, as the files of a repository. */
export const folderFiles = (architecture: string): Record<string, Buffer> =>
  Object.fromEntries(
    readdirSync(fixture(`tiny/${architecture}`)).map((name) => [
      name,
      readFileSync(fixture(`tiny/${architecture}/${name}`)),
    ]),
  );

/** Empties every variable that downloads read, so that the machine's own settings play no part in a test. */
export const NO_SETTINGS = Object.fromEntries(
  Object.keys(process.env)
    .filter((name) => /^(HF_|HUGGING_?FACE_|TRANSFORMERS_)|_proxy$/i.test(name))
    .map((name) => [name, '']),
);

const PAGE_FILES = 4;

const isLarge = (name: string) => /\.(gguf|safetensors)$/.test(name);

export function etagOf(name: string, bytes: Buffer) {
  return (isLarge(name) ? createHash('sha256') : createHash('sha1').update(`blob ${bytes.length}\0`))
    .update(bytes)
    .digest('hex');
}

export interface HubBehaviour {
  /** Whether it redirects as huggingface.co does, or serves everything itself as a mirror may. */
  redirects?: boolean;
  commit?: string;
  token?: string;
  ignoresRanges?: boolean;
  /** Each download of a large file takes the next of these, and is cut after that many bytes. */
  cuts?: number[];
  corrupts?: boolean;
  /** Whether it sends files without saying how long they are. */
  hidesSizes?: boolean;
  /** Each download of a large file sends its first 1000 bytes, and then waits for this. */
  pause?: () => Promise<unknown>;
  /** Sees each request to either host first, and returns something true if it has dealt with it. */
  intercept?: (request: IncomingMessage, response: ServerResponse, host: string) => unknown;
}

/** Starts the server on a free port of the loopback address. */
export async function startServer(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

export async function listen(listener: RequestListener, server = createServer()) {
  onTestFinished(() => server.closeAllConnections());
  return `http://127.0.0.1:${await startServer(server.on('request', listener))}`;
}

/** A hub with the one repository `owner/repo`, and its storage host, both on the loopback address. */
export async function mockHub(files: Record<string, Buffer>, behaviour: HubBehaviour = {}) {
  const requests: { host: string; method?: string; url?: string; range?: string; authorization?: string }[] = [];
  const note = (host: string, { method, url, headers: { range, authorization } }: IncomingMessage) =>
    requests.push({ host, method, url, range, authorization });

  function send(name: string, request: IncomingMessage, response: ServerResponse, etag: string) {
    const bytes = behaviour.corrupts && isLarge(name) ? Buffer.from(files[name]).fill(7, 500, 600) : files[name];
    const start = behaviour.ignoresRanges ? 0 : Number(/\d+/.exec(request.headers.range ?? '0'));
    if (start > 0) response.setHeader('content-range', `bytes ${start}-${bytes.length - 1}/${bytes.length}`);
    response.writeHead(start > 0 ? 206 : 200, {
      etag: `"${etag}"`,
      ...(!behaviour.hidesSizes && { 'content-length': bytes.length - start }),
    });
    const isDownload = request.method === 'GET' && isLarge(name);
    if (isDownload && behaviour.pause) {
      response.write(bytes.subarray(start, start + 1000));
      return void behaviour.pause().then(() => response.end(bytes.subarray(start + 1000)));
    }
    const cut = isDownload ? behaviour.cuts?.shift() : undefined;
    if (cut === undefined) return response.end(bytes.subarray(start));
    response.write(bytes.subarray(start, start + cut), async () => {
      // Several waits, so that the client has read these bytes even if the process stalls during one.
      for (let turn = 0; turn < 5; turn++) await scheduler.wait(20);
      response.destroy();
    });
  }

  const storage = await listen((request, response) => {
    note('storage', request);
    if (behaviour.intercept?.(request, response, 'storage')) return;
    send(decodeURIComponent(String(request.url).slice(1)), request, response, 'f'.repeat(64));
  });

  const endpoint: string = await listen((request, response) => {
    note('hub', request);
    if (behaviour.intercept?.(request, response, 'hub')) return;
    if (behaviour.token && request.headers.authorization !== `Bearer ${behaviour.token}`)
      return response.writeHead(401).end();
    const { pathname, searchParams } = new URL(String(request.url), endpoint);
    if (pathname.startsWith('/api/models/owner/repo/tree/')) {
      const names = Object.keys(files);
      const first = Number(searchParams.get('cursor'));
      const end = first + PAGE_FILES;
      if (end < names.length) response.setHeader('link', `<${endpoint}${pathname}?cursor=${end}>; rel="next"`);
      return response.end(JSON.stringify(names.slice(first, end).map((path) => ({ type: 'file', path }))));
    }
    const [, moved, path = ''] = /^(\/moved)?\/owner\/repo\/resolve\/[\w%.]+\/(.*)/.exec(String(request.url)) ?? [];
    const name = decodeURIComponent(path);
    if (!(name in files)) return response.writeHead(404).end();
    const etag = etagOf(name, files[name]);
    response.setHeader('x-repo-commit', behaviour.commit ?? COMMIT);
    if (!behaviour.redirects || moved) return send(name, request, response, etag);
    if (!isLarge(name))
      return response.writeHead(307, { location: `/moved${request.url}`, 'x-linked-etag': `"${etag}"` }).end();
    response
      .writeHead(302, {
        location: `${storage}/${path}`,
        'x-linked-etag': `"${etag}"`,
        'x-linked-size': files[name].length,
      })
      .end();
  });
  return { endpoint, storage, requests, behaviour };
}

export function stubVariables(variables: Record<string, string>) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Points this process at a mock hub and an empty cache, until the test ends. */
export async function useHub(files: Record<string, Buffer>, behaviour?: HubBehaviour) {
  const [hub, home] = [await mockHub(files, behaviour), scratchFolder()];
  stubVariables({ ...NO_SETTINGS, HF_ENDPOINT: `${hub.endpoint}/`, HF_HOME: home });
  const ranges = () =>
    hub.requests.filter(({ method, host }) => method === 'GET' && host === 'hub').map(({ range }) => range);
  return { ...hub, home, repo: join(home, 'hub', 'models--owner--repo'), ranges };
}
