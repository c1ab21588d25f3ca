import { ApiError } from '../api-error';

type Fetch = (request: Request) => Promise<Response>;

interface Rules {
  readonly isLoopback: boolean;
  readonly allowedHosts?: readonly string[];
  readonly allowedOrigins?: readonly string[];
}

export function isLoopbackName(name: string): boolean {
  return /^(localhost|(::ffff:)?127(\.\d{1,3}){3}|::1|\[::1\])$/.test(name);
}

const hostName = (host: string): string => host.toLowerCase().replace(/:\d*$/, '');

/**
 * Keeps web pages away from a server that only this machine can reach. A page gets there by its address, which shows in
 * `Origin`, or by pointing a name of its own at it, which shows in `Host`.
 */
export function guard(handler: Fetch, { isLoopback, allowedHosts = [], allowedOrigins = [] }: Rules): Fetch {
  const hosts = allowedHosts.map(hostName);
  const checksHost = isLoopback || hosts.length > 0;
  const checksOrigin = isLoopback || allowedOrigins.length > 0;
  return async (request) => {
    const host = hostName(request.headers.get('host') ?? '');
    if (checksHost && !isLoopbackName(host) && !hosts.includes(host)) return refuse(request, 'host', host);
    const origin = request.headers.get('origin');
    if (origin === null) return handler(request);
    if (allowedOrigins.includes(origin)) return shareWith(origin, request, handler);
    const isLocal = URL.canParse(origin) && isLoopbackName(new URL(origin).hostname);
    return checksOrigin && !isLocal ? refuse(request, 'origin', origin) : handler(request);
  };
}

function refuse(request: Request, kind: 'host' | 'origin', given: string): Response {
  const message = `The ${kind} '${given}' is not allowed: add it to the server's allowed ${kind}s.`;
  return new ApiError(403, `${kind}_not_allowed`, message).toResponse(request);
}

/** Answers with the CORS headers that let a page read the response. */
async function shareWith(origin: string, request: Request, handler: Fetch): Promise<Response> {
  const isPreflight = request.method === 'OPTIONS';
  const { body, status, headers: own } = isPreflight ? new Response(null, { status: 204 }) : await handler(request);
  const headers = new Headers(own);
  headers.set('access-control-allow-origin', origin);
  headers.append('vary', 'origin');
  if (isPreflight)
    headers.set('access-control-allow-headers', request.headers.get('access-control-request-headers') ?? '');
  else headers.set('access-control-expose-headers', 'retry-after');
  return new Response(body, { status, headers });
}
