import { once } from 'node:events';
import { createServer, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { TokenstepError } from '@tokenstep/core';
import { checkInteger, checkOptionNames, invalidArgument } from '@tokenstep/core/authoring';
import type { Handler } from '../handler';
import { guard, isLoopbackName } from './guard';
import { toNodeListener } from './listener';

/** Where to listen, and for whom. */
export interface ListenOptions {
  /** The address to bind. Default: `'127.0.0.1'`, which only this machine can reach. */
  host?: string;
  /** 0 takes any that is free. Default: 8080. */
  port?: number;
  /** The names that `Host` may give, besides loopback's. It is checked on loopback, and elsewhere if there are any. */
  allowedHosts?: readonly string[];
  /**
   * The web pages that may call the server and read its answers, such as `'https://example.com'`. On loopback, and
   * elsewhere if there are any, other pages are refused unless they come from loopback.
   */
  allowedOrigins?: readonly string[];
}

/** A server that is listening. */
export interface RunningServer extends AsyncDisposable {
  /** Such as `'http://127.0.0.1:8080'`. */
  readonly url: string;
  /** Drains the handler, and then closes the port. Resolves when the last answer has been sent. */
  close(): Promise<void>;
}

/** Longer than proxies keep an idle connection, so that none sends a request into one that is closing. */
const KEEP_ALIVE_MS = 75_000;
/** How long finished answers have to leave their sockets. */
const LINGER_MS = 5000;

/** Serves a handler on a port of its own. */
export async function listen(handler: Handler, options: ListenOptions = {}): Promise<RunningServer> {
  checkOptionNames('listen', options, { host: true, port: true, allowedHosts: true, allowedOrigins: true });
  const { host = '127.0.0.1', port = 8080, allowedHosts, allowedOrigins = [] } = options;
  checkInteger('port', port, 0, 65_535);
  // Node takes an empty one to mean every interface.
  if (host === '') throw invalidArgument('host', 'an address', host);
  for (const origin of allowedOrigins) {
    if (!/^[\w+.-]+:\/\/[^/]+$/.test(origin)) throw invalidArgument('An origin', "like 'https://example.com'", origin);
  }
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    const message = `Cannot listen (${(cause as Error).message}): choose another port or host.`;
    throw new TokenstepError('INVALID_ARGUMENT', message, { cause });
  }
  const bound = server.address() as AddressInfo;
  const listener = toNodeListener(
    guard(handler, { isLoopback: isLoopbackName(bound.address), allowedHosts, allowedOrigins }),
  );
  const unsent = new Set<ServerResponse>();
  server.on('request', (request, response) => {
    unsent.add(response.once('close', () => unsent.delete(response)));
    void listener(request, response);
  });
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => (closed ??= handler.drain().then(() => shut(server, unsent)));
  const url = `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
  return { url, close, [Symbol.asyncDispose]: close };
}

/** Ends idle connections too, and those that have sent nothing, which `close` alone would wait for. */
async function shut(server: Server, unsent: ReadonlySet<ServerResponse>): Promise<void> {
  const closed = once(server.close(), 'close');
  const sent = Promise.allSettled(Array.from(unsent, (response) => once(response, 'close')));
  await Promise.race([sent, sleep(LINGER_MS, undefined, { ref: false })]);
  server.closeAllConnections();
  await closed;
}
