// Which proxy a request goes through, by the variables that curl and Hugging Face's clients read.
import { BlockList, isIP } from 'node:net';
import { invalidArgument } from '@tokenstep/core/authoring';
import { firstSet, isWebAddress, withoutLogin } from './settings';

export interface Proxy {
  /** It may hold a password. */
  readonly address: string;
  readonly variable: string;
}

/** Undefined if the request goes straight to its host. */
export function proxyFor(url: URL): Proxy | undefined {
  const own = url.protocol === 'https:' ? 'https_proxy' : 'http_proxy';
  const chosen = firstSet(own, own.toUpperCase(), 'all_proxy', 'ALL_PROXY');
  const exceptions = firstSet('no_proxy', 'NO_PROXY')?.value.split(/[\s,]+/) ?? [];
  if (!chosen || exceptions.some((exception) => covers(exception.toLowerCase(), url))) return undefined;

  const address = chosen.value.includes('://') ? chosen.value : `http://${chosen.value}`;
  if (!isWebAddress(address)) {
    const expected = `the URL of an http or https proxy (to use none, add ${url.hostname} to NO_PROXY)`;
    throw invalidArgument(chosen.name, expected, withoutLogin(chosen.value));
  }
  return { address, variable: chosen.name };
}

/** For a message, so it has no login. */
export function describeProxy({ address, variable }: Proxy): string {
  return `the proxy ${withoutLogin(address)} in ${variable}`;
}

/** An exception is `*`, a domain, an address or a range such as 10.0.0.0/8. A domain or an address may have a port. */
function covers(exception: string, url: URL): boolean {
  if (exception === '*') return true;
  const host = withoutBrackets(url.hostname);
  const range = /^(.+)\/(\d+)$/.exec(exception);
  if (range) return isInRange(host, range[1], Number(range[2]));

  // The colons of a bare IPv6 address do not set off a port.
  const withPort = isIP(exception) ? null : /^(.+):(\d+)$/.exec(exception);
  const port = url.port || (url.protocol === 'https:' ? '443' : '80');
  if (withPort && withPort[2] !== port) return false;
  const name = withoutBrackets(withPort?.[1] ?? exception).replace(/^\*?\./, '');
  return name !== '' && (host === name || (!isIP(host) && host.endsWith(`.${name}`)));
}

function isInRange(host: string, network: string, bits: number): boolean {
  const version = isIP(network);
  if (version === 0 || version !== isIP(host) || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const range = new BlockList();
  range.addSubnet(network, bits, family);
  return range.check(host, family);
}

/** A URL writes an IPv6 address in brackets. */
export function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, '$1');
}
