import { stat } from 'node:fs/promises';
import { TokenstepError } from '@tokenstep/core';

/**
 * What each of a model's files was before it was first read. A load opens a file many times, so what it read belongs
 * together only if every file is still the same at the end.
 */
export class FileStamps {
  private readonly stamps = new Map<string, string>();

  /** Call it before the file is read. A file that is absent must stay absent. */
  async note(path: string): Promise<void> {
    if (!this.stamps.has(path)) this.stamps.set(path, await stampOf(path));
  }

  get(path: string): string | undefined {
    return this.stamps.get(path);
  }

  async checkUnchanged(): Promise<void> {
    for (const [path, stamp] of this.stamps) {
      if ((await stampOf(path)) === stamp) continue;
      throw new TokenstepError(
        'INVALID_MODEL',
        `${path} changed while the model was being read: wait until its files are written, and try again.`,
      );
    }
  }
}

/**
 * The inode tells a file that was renamed over, and the times one that was rewritten in place. A copy may put the time
 * of modification back, but not the time of the inode's last change.
 */
async function stampOf(path: string): Promise<string> {
  const stats = await stat(path, { bigint: true }).catch(() => undefined);
  return stats ? [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join() : 'absent';
}
