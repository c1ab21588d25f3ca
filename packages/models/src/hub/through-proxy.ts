// Requests through a proxy, of which Node's `fetch` knows nothing. Each has a connection of its own.
import { request as httpRequest, type ClientRequest, type IncomingMessage, type RequestOptions } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { connect as startTls } from 'node:tls';
import { isBusy, RequestFailure } from './failure';
import { describeProxy, withoutBrackets, type Proxy } from './proxy';

/** What is sent, to a host or to a proxy. The signal ends the request at any stage. */
export interface Outgoing {
  readonly method: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
}

/** HTTPS goes through a tunnel, which the proxy cannot read. Proxies often allow no other tunnel, so HTTP is forwarded. */
export async function sendThrough(proxy: Proxy, url: URL, outgoing: Outgoing): Promise<IncomingMessage> {
  const request = { ...outgoing, headers: { ...outgoing.headers, host: url.host } };
  const path = url.pathname + url.search;
  if (url.protocol === 'http:') return responseTo(askProxy(proxy, url.origin + path, request));

  const socket = await openTunnel(proxy, `${url.hostname}:${url.port || 443}`, outgoing.signal);
  const createConnection = (): Socket => startTls({ socket, ...identityOf(url) });
  return responseTo(httpRequest({ ...request, path, createConnection }));
}

function openTunnel(proxy: Proxy, destination: string, signal: AbortSignal): Promise<Socket> {
  return new Promise((resolve, reject) => {
    askProxy(proxy, destination, { method: 'CONNECT', headers: { host: destination }, signal })
      .on('connect', ({ statusCode: status = 0 }, socket) => {
        if (status >= 200 && status < 300) {
          resolve(socket);
          return;
        }
        socket.destroy();
        const problem = `the proxy answered HTTP ${status} for ${destination}`;
        const transient = isBusy(status) ? 'connection' : undefined;
        reject(new RequestFailure(problem, `check ${describeProxy(proxy)}`, { transient }));
      })
      .on('error', reject)
      .end();
  });
}

/** A request to the proxy itself, with the login that its address holds. */
function askProxy(proxy: Proxy, path: string, outgoing: Outgoing): ClientRequest {
  const address = new URL(proxy.address);
  const headers = { ...outgoing.headers };
  if (address.username || address.password) {
    const login = unescape(`${address.username}:${address.password}`);
    headers['proxy-authorization'] = `Basic ${Buffer.from(login).toString('base64')}`;
  }
  const options: RequestOptions = { ...outgoing, ...identityOf(address), port: address.port, path, headers };
  const request = address.protocol === 'https:' ? httpsRequest : httpRequest;
  return request({ ...options, agent: false });
}

function responseTo(request: ClientRequest): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => request.on('response', resolve).on('error', reject).end());
}

/** Whose certificate to expect. TLS announces a host's name, but never an IP address. */
function identityOf({ hostname }: URL): { host: string; servername: string } {
  const host = withoutBrackets(hostname);
  return { host, servername: isIP(host) ? '' : host };
}
