import { randomUUID } from 'node:crypto';
import { realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { TokenstepError } from '@tokenstep/core';

/** Makes a file beside `path` and renames it, so that no reader sees half of it and a failure leaves what was there. */
export async function replaceFile(path: string, make: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = `${path}.${randomUUID().slice(0, 8)}.tmp`;
  try {
    await make(temporary);
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => undefined);
    throw error;
  }
}

/**
 * Writes a file whole or not at all. One that is there keeps its permissions, and the links that lead to it.
 *
 * @internal
 */
export async function writeWhole(path: string, contents: string | AsyncIterable<Uint8Array>): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const existing = await stat(target).catch(() => undefined);
  const refusal = (problem: string, cause?: unknown): TokenstepError =>
    new TokenstepError('ACCESS_DENIED', `Could not write ${path} (${problem}): choose another path, or make room.`, {
      cause,
    });
  if (existing && !existing.isFile()) throw refusal('it is not a regular file');
  try {
    const options = { flag: 'wx', flush: true, mode: existing?.mode };
    await replaceFile(target, (temporary) => writeFile(temporary, contents, options));
  } catch (error) {
    throw isFileError(error) ? refusal(error.message, error) : error;
  }
}

/** Whether the file system refused. `fetch` gives the network's errors as the cause of its own. */
export function isFileError(error: unknown): error is NodeJS.ErrnoException {
  return error instanceof Error && 'syscall' in error;
}
