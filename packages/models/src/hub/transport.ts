import { RequestFailure } from './failure';
import { proxyFor, type Proxy } from './proxy';
import { createProxyAgent, type ProxyAgent } from './proxy-agent';
import { withoutLogin, type Timeout } from './settings';

export interface HttpRequest {
  readonly method: 'GET' | 'HEAD';
  readonly headers?: Readonly<Record<string, string>>;
  readonly timeout: Timeout;
}

export interface HttpResponse {
  readonly url: URL;
  readonly status: number;
  readonly headers: Pick<Headers, 'get' | 'has'>;
  /** Read it or discard it, to free the connection. */
  readonly body: AsyncIterable<Uint8Array>;
  discard(): void;
}

/** A timer that is set for longer than this fires at once. */
const LONGEST_TIMER_MS = 0x7fff_ffff;

/**
 * Sends single requests, through a proxy where the environment names one. It follows no redirect. It gives up on a
 * connection that falls silent, and never on one that is merely slow.
 */
export class Transport {
  private readonly agents = new Map<string, ProxyAgent>();

  constructor(private readonly signal?: AbortSignal) {}

  async send(url: URL, { method, headers, timeout }: HttpRequest): Promise<HttpResponse> {
    const proxy = proxyFor(url);
    const route = proxy ? await this.agentFor(proxy) : globalThis;
    const hangUp = new AbortController();
    const signal = AbortSignal.any(this.signal ? [this.signal, hangUp.signal] : [hangUp.signal]);

    // The clock runs only while we wait for the network, and not while the caller writes what came.
    const awaitNetwork = async <T>(pending: Promise<T>): Promise<T> => {
      const giveUp = (): void => hangUp.abort(silence(url, timeout, proxy));
      const timer = setTimeout(giveUp, Math.min(1000 * timeout.seconds, LONGEST_TIMER_MS));
      try {
        return await pending;
      } catch (error) {
        throw signal.aborted ? signal.reason : connectionFailure(error, proxy);
      } finally {
        clearTimeout(timer);
      }
    };

    const response = await awaitNetwork(route.fetch(url, { method, headers, signal, redirect: 'manual' }));
    const reader: ReadableStreamDefaultReader<Uint8Array> | undefined = response.body?.getReader();
    const discard = (): void => void reader?.cancel().catch(() => undefined);
    async function* chunks(): AsyncIterable<Uint8Array> {
      try {
        while (reader) {
          const { done, value } = await awaitNetwork(reader.read());
          if (done) return;
          yield value;
        }
      } finally {
        discard();
      }
    }
    return { url, status: response.status, headers: response.headers, body: chunks(), discard };
  }

  async close(): Promise<void> {
    for (const agent of this.agents.values()) await agent.close();
  }

  private async agentFor(proxy: Proxy): Promise<ProxyAgent> {
    const agent = this.agents.get(proxy.address) ?? (await createProxyAgent(proxy));
    this.agents.set(proxy.address, agent);
    return agent;
  }
}

function whatToCheck(proxy?: Proxy): string {
  return proxy ? `the proxy ${withoutLogin(proxy.address)} in ${proxy.variable}` : 'the network';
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
  const isRefusedByProxy = /^Proxy .*\(40[1-7]\)/.test(problem);
  const transient = isRefusedByProxy ? undefined : 'connection';
  return new RequestFailure(problem, `check ${whatToCheck(proxy)}`, { transient, cause });
}
