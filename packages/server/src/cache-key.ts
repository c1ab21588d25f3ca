import { createHash } from 'node:crypto';

/**
 * The part of the prefix cache that belongs to a request's credential. Requests without one have a part too, apart from
 * what the host program generates itself. It is a digest, so that the cache holds no secret.
 */
export function cacheKeyOf({ headers }: Request): string {
  const credential = JSON.stringify([headers.get('authorization'), headers.get('x-api-key')]);
  return createHash('sha256').update(credential).digest('base64url');
}
