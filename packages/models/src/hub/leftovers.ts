// What unfinished downloads leave in the cache, and when it is removed.
import { readdir, unlink, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { clearTemporaries, DAY_MS, isIdle } from '../files/temporary';

/** A partial file has no one owner: any process may go on with it, so it is kept for this long after the last write. */
const PARTIAL_KEPT_MS = 7 * DAY_MS;
const PARTIAL_NAME = /^[0-9a-f-]{32,}\.incomplete$/;

/** The path of a blob's partial file. One that has lain idle is marked as in use again, so that no process clears it. */
export async function claimPartial(blob: string): Promise<string> {
  const partial = `${blob}.incomplete`;
  if (await isIdle(partial, DAY_MS)) await utimes(partial, new Date(), new Date()).catch(() => undefined);
  return partial;
}

/** Looks through every model, since the one whose download was killed may never be loaded again. It never fails. */
export async function clearLeftovers(cache: string): Promise<void> {
  const namesIn = (folder: string): Promise<string[]> => readdir(folder).catch(() => []);
  for (const repo of await namesIn(cache)) {
    if (!repo.startsWith('models--')) continue;
    const blobs = join(cache, repo, 'blobs');
    await clearTemporaries(blobs);
    for (const name of await namesIn(blobs)) {
      const path = join(blobs, name);
      if (PARTIAL_NAME.test(name) && (await isIdle(path, PARTIAL_KEPT_MS))) await unlink(path).catch(() => undefined);
    }
  }
}
