import { randomUUID } from 'node:crypto';
import { copyFile, mkdir, readdir, rename, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { readText } from '../files/read';

/**
 * One repository in the cache that Hugging Face's clients share:
 *
 *     models--owner--repo/blobs/<etag>                the contents
 *     models--owner--repo/snapshots/<commit>/<file>   links to the blobs
 *     models--owner--repo/refs/main                   a commit
 */
export class RepoCache {
  private readonly root: string;

  constructor(cache: string, repo: string) {
    this.root = join(cache, `models--${repo.replace('/', '--')}`);
  }

  blob(etag: string): string {
    return join(this.root, 'blobs', etag);
  }

  snapshot(commit: string): string {
    return join(this.root, 'snapshots', commit);
  }

  async mainCommit(): Promise<string | undefined> {
    return (await readText(join(this.root, 'refs', 'main')))?.trim();
  }

  commits(): Promise<string[]> {
    return readdir(join(this.root, 'snapshots')).catch(() => []);
  }

  setMainCommit(commit: string): Promise<void> {
    return replace(join(this.root, 'refs', 'main'), (temporary) => writeFile(temporary, commit));
  }

  /** Where links are not allowed, as on Windows by default, the snapshot gets a copy. */
  link(commit: string, file: string, etag: string): Promise<void> {
    const [path, blob] = [join(this.snapshot(commit), file), this.blob(etag)];
    return replace(path, (temporary) =>
      symlink(relative(dirname(path), blob), temporary).catch(() => copyFile(blob, temporary)),
    );
  }
}

/** Makes a file beside `path` and renames it, so that no reader sees half of it. */
async function replace(path: string, make: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = `${path}.${randomUUID()}`;
  await mkdir(dirname(path), { recursive: true });
  await make(temporary);
  await rename(temporary, path);
}
