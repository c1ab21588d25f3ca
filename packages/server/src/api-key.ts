import { createHash, timingSafeEqual } from 'node:crypto';
import { TokenstepError } from '@tokenstep/core';
import { ApiError } from './api-error';

/** Digests have one length, so the time that a comparison takes tells nothing of the key. */
const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Gives a function that throws unless a request carries the key. Without a key, every request passes. */
export function keyCheck(apiKey: string | undefined): (request: Request) => void {
  if (apiKey === undefined) return () => undefined;
  if (!/^[!-~]+$/.test(apiKey)) {
    throw new TokenstepError('INVALID_ARGUMENT', 'The API key must be printable ASCII, with no space, and not empty.');
  }
  const expected = digest(apiKey);
  return ({ headers }) => {
    const bearer = /^Bearer +(.*)$/i.exec(headers.get('authorization') ?? '')?.[1];
    if ([bearer, headers.get('x-api-key')].some((given) => timingSafeEqual(digest(given ?? ''), expected))) return;
    const message = 'The API key is missing or wrong: send Authorization: Bearer <key>, or x-api-key: <key>.';
    throw new ApiError(401, 'invalid_api_key', message);
  };
}
