import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { TokenstepError } from '@tokenstep/core';

/** Loads a backend's addon, or throws `BACKEND_UNAVAILABLE` with `remedy`. */
export function requireAddon(file: URL, remedy: string): unknown {
  const path = fileURLToPath(file);
  try {
    return createRequire(file)(path);
  } catch (error) {
    const [cause] = (error as Error).message.split('\n');
    throw new TokenstepError('BACKEND_UNAVAILABLE', `Could not load ${path} (${cause}): ${remedy}.`, { cause: error });
  }
}
