import { readdir } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { FOLDER, requireJson, weightFiles } from '../files/folder';
import { partNames } from '../files/gguf-parts';
import type { RepoCache } from './cache';
import { pickFile } from './pick-file';
import type { HubReference } from './reference';
import { MODULE_FILES, needsModuleFiles } from './retrieval-files';

/** A model of which the cache has every file that no model can do without. */
export interface CachedModel {
  readonly path: string;
  readonly commit: string;
  /** Optional files that the cache lacks, though the hub is known to have them. */
  readonly missing: readonly string[];
  /** Optional files that the cache lacks, and about which no client has asked the hub. */
  readonly unknown: readonly string[];
}

/** A model may have none of these. If it has one, it must not be loaded without it. */
export const OPTIONAL_FILES = [
  FOLDER.generationConfig,
  FOLDER.tokenizerConfig,
  FOLDER.specialTokens,
  FOLDER.chatTemplate,
] as const;

export async function findCached(cache: RepoCache, reference: HubReference): Promise<CachedModel | undefined> {
  const { revision, file, tag, folderFiles } = reference;
  const latest = await cache.commitOf(revision);
  if (file === undefined && tag === undefined) {
    if (latest === undefined) return undefined;
    if (!folderFiles) return findFolder(cache, latest);
    const isWhole = folderFiles.every((name) => cache.has(latest, name));
    return isWhole ? { path: cache.snapshot(latest), commit: latest, missing: [], unknown: [] } : undefined;
  }

  // Fetching a second file may have moved `main` past the commit that the first is cached under.
  const earlier = revision === 'main' ? await cache.commits() : [];
  for (const commit of latest ? [latest, ...earlier] : earlier) {
    const snapshot = cache.snapshot(commit);
    const name = tag === undefined ? file : pickFile(await namesUnder(snapshot), tag);
    if (name && partNames(name).every((part) => cache.has(commit, part)))
      return { path: join(snapshot, name), commit, missing: [], unknown: [] };
  }
  return undefined;
}

async function findFolder(cache: RepoCache, commit: string): Promise<CachedModel | undefined> {
  const path = cache.snapshot(commit);
  const lacks = (name: string): boolean => !cache.has(commit, name);
  if ([FOLDER.config, ...(await weightFiles(path))].some(lacks)) return undefined;
  if (lacks(FOLDER.tokenizer) && !readsBytes(await modelType(path))) return undefined;

  const wanted: string[] = [...OPTIONAL_FILES, FOLDER.tokenizer];
  const mayHaveModules = (await cache.isOnHub(commit, FOLDER.modules)) !== false;
  if (mayHaveModules && (await needsModuleFiles(path))) wanted.push(FOLDER.modules, ...MODULE_FILES);

  const missing: string[] = [];
  const unknown: string[] = [];
  for (const name of wanted.filter(lacks)) {
    const isOnHub = await cache.isOnHub(commit, name);
    if (isOnHub === undefined) unknown.push(name);
    else if (isOnHub) missing.push(name);
  }
  return { path, commit, missing, unknown };
}

async function namesUnder(folder: string): Promise<string[]> {
  const names = await readdir(folder, { recursive: true }).catch(() => []);
  return names.map((name) => name.replaceAll(sep, '/'));
}

export async function modelType(folder: string): Promise<string> {
  return (await requireJson(folder, FOLDER.config)).text('model_type');
}

/** Whether the architecture needs no tokenizer. */
export function readsBytes(type: string): boolean {
  return type === 'bdh';
}
