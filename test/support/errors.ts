import { TokenstepError, type ErrorCode } from '@tokenstep/core';
import { expect } from 'vitest';

/** Checks that an action fails with a typed, one-line error. */
export async function expectError(
  action: Promise<unknown> | (() => unknown),
  code: ErrorCode,
  message?: RegExp | string,
) {
  const error = await (async () => (typeof action === 'function' ? action() : action))().then(
    () => undefined,
    (reason) => reason,
  );
  expect(error).toBeInstanceOf(TokenstepError);
  expect(error).toMatchObject({ code });
  expect(error.message).toMatch(/^.+$/);
  if (message) expect(error.message).toMatch(message);
}
