import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';

/**
 * A listener for `node:http`, and middleware for Express. If a body parser has read the request, it must have left the
 * result in `request.body`.
 */
export type NodeListener = (request: IncomingMessage & { body?: unknown }, response: ServerResponse) => Promise<void>;

/** Adapts a fetch handler to Node's requests and responses, with backpressure, and an abort when the client leaves. */
export function toNodeListener(handler: (request: Request) => Promise<Response>): NodeListener {
  const listener = getRequestListener(handler, { overrideGlobalObjects: false });
  return (request, response) => {
    const { body } = request;
    if (body !== undefined && request.readableEnded) {
      const rawBody = Buffer.isBuffer(body)
        ? body
        : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
      Object.assign(request, { rawBody });
    }
    return listener(request, response);
  };
}
