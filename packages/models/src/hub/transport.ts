// One HTTP request, straight or through a proxy, under a limit on silence.
import { RequestFailure } from './failure';
import { describeProxy, proxyFor, type Proxy } from './proxy';
import type { Timeout } from './settings';
import { sendThrough, type Outgoing } from './through-proxy';

export interface HttpRequest {
  readonly method: 'GET' | 'HEAD';
  readonly headers?: Readonly<Record<string, string>>;
  readonly timeout: Timeout;
  readonly signal?: AbortSignal;
}

export interface HttpResponse {
  readonly url: URL;
  readonly status: number;
  readonly headers: Pick<Headers, 'get' | 'has'>;
  /** Read it or discard it, to free the connection. */
  readonly body: AsyncIterable<Uint8Array>;
  discard(): void;
}

/** A response whose body is read with no timer. */
interface Incoming extends Pick<HttpResponse, 'status' | 'headers' | 'discard'> {
  /** Undefined at the end of the body. */
  readonly nextChunk: () => Promise<Uint8Array | undefined>;
}

/** A timer that is set for longer than this fires at once. */
const LONGEST_TIMER_MS = 0x7fff_ffff;

/** It follows no redirect. It gives up on a connection that falls silent, and never on one that is merely slow. */
export async function send(url: URL, request: HttpRequest): Promise<HttpResponse> {
  const { method, headers, timeout } = request;
  const proxy = proxyFor(url);
  const hangUp = new AbortController();
  const signal = request.signal ? AbortSignal.any([request.signal, hangUp.signal]) : hangUp.signal;

  // The clock runs only while we wait for the network, and not while the caller writes what came.
  async function awaitNetwork<T>(pending: Promise<T>): Promise<T> {
    const giveUp = (): void => hangUp.abort(silence(url, timeout, proxy));
    const timer = setTimeout(giveUp, Math.min(1000 * timeout.seconds, LONGEST_TIMER_MS));
    try {
      return await pending;
    } catch (error) {
      signal.throwIfAborted();
      throw error instanceof RequestFailure ? error : connectionFailure(error, proxy);
    } finally {
      clearTimeout(timer);
    }
  }

  const outgoing = { method, headers, signal };
  const { nextChunk, ...response } = await awaitNetwork(proxy ? proxied(proxy, url, outgoing) : direct(url, outgoing));
  async function* chunks(): AsyncIterable<Uint8Array> {
    try {
      for (;;) {
        const chunk = await awaitNetwork(nextChunk());
        if (!chunk) return;
        yield chunk;
      }
    } finally {
      response.discard();
    }
  }
  return { ...response, url, body: chunks() };
}

async function direct(url: URL, outgoing: Outgoing): Promise<Incoming> {
  const { status, headers, body } = await fetch(url, { ...outgoing, redirect: 'manual' });
  const reader: ReadableStreamDefaultReader<Uint8Array> | undefined = body?.getReader();
  return {
    status,
    headers,
    nextChunk: async () => (await reader?.read())?.value,
    discard: () => void reader?.cancel().catch(() => undefined),
  };
}

async function proxied(proxy: Proxy, url: URL, outgoing: Outgoing): Promise<Incoming> {
  const message = await sendThrough(proxy, url, outgoing);
  const reader: AsyncIterator<Uint8Array, undefined> = message[Symbol.asyncIterator]();
  return {
    status: message.statusCode ?? 0,
    headers: new Headers(Object.entries(message.headers).map(([name, value]) => [name, String(value)])),
    nextChunk: async () => (await reader.next()).value,
    discard: () => void message.destroy(),
  };
}

function whatToCheck(proxy?: Proxy): string {
  return proxy ? describeProxy(proxy) : 'the network';
}

function silence(url: URL, { seconds, variable }: Timeout, proxy?: Proxy): RequestFailure {
  const remedy = `check ${whatToCheck(proxy)} or raise ${variable}`;
  return new RequestFailure(`${url.host} sent nothing for ${seconds} s`, remedy, { transient: 'connection' });
}

function connectionFailure(error: unknown, proxy?: Proxy): RequestFailure {
  // `fetch` says only that it failed. The reason is its innermost cause.
  let cause = error as NodeJS.ErrnoException;
  while (cause.cause instanceof Error) cause = cause.cause;
  const code = String(cause.code);
  const problem = cause.message.trim().split('\n')[0] || code;
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    const remedy = "if a proxy or a mirror signs with its own authority, give that one's file in NODE_EXTRA_CA_CERTS";
    return new RequestFailure(problem, remedy, { cause });
  }
  return new RequestFailure(problem, `check ${whatToCheck(proxy)}`, { transient: 'connection', cause });
}
