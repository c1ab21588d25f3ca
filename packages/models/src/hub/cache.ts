import { existsSync } from 'node:fs';
import { copyFile, mkdir, readdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { isRecord } from '@tokenstep/core/authoring';
import { readJson } from '../files/json';
import { readText } from '../files/read';
import { replaceFile } from '../files/write';
import { isCommit } from './reference';

/**
 * One repository in the cache that Hugging Face's clients share:
 *
 *     models--owner--repo/blobs/<etag>                the contents
 *     models--owner--repo/snapshots/<commit>/<file>   links to the blobs
 *     models--owner--repo/refs/<revision>             a commit
 *     models--owner--repo/.no_exist/<commit>/<file>   empty; the commit has no such file
 *     models--owner--repo/trees/<commit>.json         the commit's list of files, which we only read
 */
export class RepoCache {
  readonly root: string;

  constructor(cache: string, repo: string) {
    this.root = join(cache, `models--${repo.replace('/', '--')}`);
  }

  blob(etag: string): string {
    return join(this.root, 'blobs', etag);
  }

  snapshot(commit: string): string {
    return join(this.root, 'snapshots', commit);
  }

  has(commit: string, file: string): boolean {
    return existsSync(join(this.snapshot(commit), file));
  }

  /** Whether the commit has the file on the hub, or undefined if no client has noted that. */
  async isOnHub(commit: string, file: string): Promise<boolean | undefined> {
    if (existsSync(this.absence(commit, file))) return false;
    const tree = await readJson(join(this.root, 'trees', `${commit}.json`)).catch(() => undefined);
    const files = tree?.get('format_version') === 1 ? tree.get('files') : undefined;
    return isRecord(files) ? Object.hasOwn(files, file) : undefined;
  }

  /** The note only saves a request, so a cache that cannot be written goes without. */
  async noteAbsent(commit: string, file: string): Promise<void> {
    const path = this.absence(commit, file);
    await mkdir(dirname(path), { recursive: true })
      .then(() => writeFile(path, ''))
      .catch(() => undefined);
  }

  /** The commit that a revision was at when it was last fetched. */
  async commitOf(revision: string): Promise<string | undefined> {
    const noted = await readText(join(this.root, 'refs', revision)).catch(() => undefined);
    return [revision, noted?.trim() ?? ''].find(isCommit);
  }

  commits(): Promise<string[]> {
    return readdir(join(this.root, 'snapshots')).catch(() => []);
  }

  async setCommit(revision: string, commit: string): Promise<void> {
    if (revision !== commit) await replace(join(this.root, 'refs', revision), (file) => writeFile(file, commit));
  }

  /**
   * Where links are not allowed, as on Windows by default, the snapshot gets a copy. One that another process has just
   * made is kept, since that process may be loading it.
   */
  async link(commit: string, file: string, etag: string): Promise<void> {
    if (this.has(commit, file)) return;
    const [path, blob] = [join(this.snapshot(commit), file), this.blob(etag)];
    await replace(path, (temporary) =>
      symlink(relative(dirname(path), blob), temporary).catch(() => copyFile(blob, temporary)),
    );
  }

  private absence(commit: string, file: string): string {
    return join(this.root, '.no_exist', commit, file);
  }
}

async function replace(path: string, make: (temporary: string) => Promise<void>): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await replaceFile(path, make);
}
