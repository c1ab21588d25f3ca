import { realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { clearTemporaries, temporaryPath } from './temporary';

/**
 * Makes a file beside `path` and renames it, so that no reader sees half of it and a failure leaves what was there.
 * What killed processes left in the folder is removed first, since the new file may need the room.
 */
export async function replaceFile(path: string, make: (temporary: string) => Promise<void>): Promise<void> {
  await clearTemporaries(dirname(path));
  const temporary = await temporaryPath(dirname(path));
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
