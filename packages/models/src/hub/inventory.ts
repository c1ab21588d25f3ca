// What the shared cache holds, and how to take one model out of it. No link in the cache is ever followed.
import { lstat, readdir, readlink, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { partNames } from '../files/gguf-parts';
import { RepoCache } from './cache';
import { modelFiles, pickFile } from './pick-file';
import { parseReference } from './reference';
import { cacheFolder } from './settings';

/** A repository in the Hugging Face cache, whichever program put it there. */
export interface CachedRepository {
  /** Its source, `hf:owner/repo`. */
  readonly source: string;
  /** The size of all of its files and revisions, partial downloads included. */
  readonly bytes: number;
  /** When it was last written to. */
  readonly modified: Date;
  /** Its GGUF models, each with its own source and the size of all of its parts. */
  readonly files: readonly { readonly source: string; readonly bytes: number }[];
}

/** A file or a link in a repository's folder. */
interface Entry {
  readonly path: string;
  /** For one in a snapshot: its name in the repository. */
  readonly name?: string;
  /** For a link: the path that it points at. */
  readonly target?: string;
  /** 0 for a link. */
  readonly bytes: number;
  readonly modifiedMs: number;
}

/** The repositories of models in the Hugging Face cache, by name. It makes no request. */
export async function listCachedModels(): Promise<CachedRepository[]> {
  const cache = cacheFolder();
  const found: CachedRepository[] = [];
  for (const folder of (await readdir(cache).catch(ifAbsent([]))).sort()) {
    const repo = /^models--(.+?)--(.+)$/.exec(folder)?.slice(1).join('/');
    const entries = repo ? await entriesOf(join(cache, folder)) : [];
    if (!repo || entries.length === 0) continue;
    const files = modelFiles(namesOf(entries)).map((name) => {
      const own = partsOf(entries, name);
      return { source: `hf:${repo}/${name}`, bytes: sizeOf([...own, ...blobsOf(entries, own)]) };
    });
    const modified = new Date(entries.reduce((latest, { modifiedMs }) => Math.max(latest, modifiedMs), 0));
    found.push({ source: `hf:${repo}`, bytes: sizeOf(entries), modified, files });
  }
  return found;
}

/**
 * Deletes a model from the Hugging Face cache, which other programs share. `hf:owner/repo` deletes the whole repository.
 * With a GGUF file or a tag, it deletes only that file and its other parts. A tag that fits several files is refused.
 *
 * @returns The source of what was deleted, and the bytes that were freed.
 */
export async function removeCachedModel(source: string): Promise<{ source: string; bytes: number }> {
  // An address may name one revision, or one file of a folder, and more than that would be deleted.
  const reference = /^hf:/.test(source) ? parseReference(source) : undefined;
  // Two dashes stand for the slash in a folder's name, so a name that has them could be another repository's.
  if (!reference || reference.repo.includes('--'))
    throw invalidArgument('The model to remove', 'a source as the cache lists it, such as hf:owner/repo', source);
  const { repo, file, tag } = reference;
  const { root } = new RepoCache(cacheFolder(), repo);
  const entries = await entriesOf(root);
  if (entries.length === 0) throw notCached(source);
  if (file === undefined && tag === undefined) {
    await remove(root);
    return { source: `hf:${repo}`, bytes: sizeOf(entries) };
  }

  const fitting = namesOf(entries).filter((name) => (tag === undefined ? name === file : pickFile([name], tag)));
  if (fitting.length === 0) throw notCached(source);
  if (fitting.length > 1) {
    const sources = fitting.map((name) => `hf:${repo}/${name}`).join(', ');
    throw new TokenstepError('INVALID_ARGUMENT', `${source} fits several files: name one of ${sources}.`);
  }
  const own = partsOf(entries, fitting[0]);
  const stillUsed = blobsOf(
    entries,
    entries.filter((entry) => !own.includes(entry)),
  );
  const unused = blobsOf(entries, own).filter(
    (blob) => !stillUsed.includes(blob) && dirname(blob.path) === join(root, 'blobs'),
  );
  // The links go first, so that an interruption leaves none that points at nothing.
  for (const { path } of [...own, ...unused]) await remove(path);
  return { source: `hf:${repo}/${fitting[0]}`, bytes: sizeOf([...own, ...unused]) };
}

async function entriesOf(root: string, steps: readonly string[] = []): Promise<Entry[]> {
  const path = join(root, ...steps);
  const stats = await lstat(path).catch(ifAbsent(undefined));
  if (!stats) return [];
  if (stats.isDirectory()) {
    const names = await readdir(path).catch(ifAbsent([]));
    return (await Promise.all(names.map((name) => entriesOf(root, [...steps, name])))).flat();
  }
  const name = steps[0] === 'snapshots' && steps.length > 2 ? steps.slice(2).join('/') : undefined;
  const target = stats.isSymbolicLink() ? resolve(dirname(path), await readlink(path)) : undefined;
  return [{ path, name, target, bytes: target ? 0 : stats.size, modifiedMs: stats.mtimeMs }];
}

function namesOf(entries: readonly Entry[]): string[] {
  return [...new Set(entries.flatMap(({ name }) => name ?? []))].sort();
}

/** The parts of a GGUF file, in every revision. */
function partsOf(entries: readonly Entry[], file: string): Entry[] {
  const parts = partNames(file);
  return entries.filter(({ name }) => name !== undefined && parts.includes(name));
}

/** The entries at which some links point. */
function blobsOf(entries: readonly Entry[], links: readonly Entry[]): Entry[] {
  const targets = new Set(links.map(({ target }) => target));
  return entries.filter(({ path }) => targets.has(path));
}

function sizeOf(entries: readonly Entry[]): number {
  return entries.reduce((sum, { bytes }) => sum + bytes, 0);
}

async function remove(path: string): Promise<void> {
  await rm(path, { recursive: true, force: true }).catch(refuse);
}

/** Another program may delete a file at any moment. Any other failure is an error, since it could hide a file's use. */
function ifAbsent<Value>(value: Value): (error: NodeJS.ErrnoException) => Value {
  return (error) => (error.code === 'ENOENT' ? value : refuse(error));
}

function refuse(cause: Error): never {
  const message = `The cache could not be read or changed (${cause.message}): check its permissions, or set HF_HUB_CACHE.`;
  throw new TokenstepError('ACCESS_DENIED', message, { cause });
}

function notCached(source: string): TokenstepError {
  return new TokenstepError('MODEL_NOT_FOUND', `${source} is not in ${cacheFolder()}: list the cache to see what is.`);
}
