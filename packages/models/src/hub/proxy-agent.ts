import type { Dispatcher } from 'undici';
import { RequestFailure } from './failure';
import type { Proxy } from './proxy';

/** Requests through one proxy. */
export interface ProxyAgent {
  fetch(url: URL, init: RequestInit): Promise<Response>;
  /** Ends its connections, those that are still being made included. */
  close(): Promise<void>;
}

/** Node's own `fetch` knows no proxies. undici is imported only here, since most programs never need it. */
export async function createProxyAgent({ address, variable }: Proxy): Promise<ProxyAgent> {
  const undici = await import('undici').catch((cause: unknown) => {
    const remedy = 'install the package undici, and keep it out of any bundle';
    throw new RequestFailure(`${variable} needs undici, which did not load`, remedy, { cause });
  });

  /**
   * When a proxy hangs up in place of opening a tunnel, undici asks again at once and without end. It does so for an
   * error with a socket's code, so it is given one without.
   */
  class Tunnels extends undici.Pool {
    override connect(options: Dispatcher.ConnectOptions): Promise<Dispatcher.ConnectData> {
      return super.connect(options).catch((error: unknown) => {
        throw error instanceof undici.errors.SocketError ? new Error('the proxy closed the connection') : error;
      });
    }
  }

  const dispatcher = new undici.ProxyAgent({
    uri: address,
    // Proxies often allow tunnels to port 443 alone, so plain HTTP is forwarded.
    proxyTunnel: false,
    clientFactory: (origin, options) => new Tunnels(origin, options),
  });
  return {
    fetch: (url, init) => undici.fetch(url, { ...(init as object), dispatcher }) as Promise<Response>,
    close: () => dispatcher.destroy(),
  };
}
