import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { findArchitecture } from '../architectures';
import { FOLDER, missing, requireJson, weightFiles } from '../files/folder';
import { partNames } from '../files/gguf-parts';
import { refuseAdapter } from '../files/impostors';
import { isFileError } from '../files/write';
import { RepoCache } from './cache';
import { HubClient } from './client';
import { download, type Options } from './download';
import { modelFiles, pickFile } from './pick-file';
import type { HubReference } from './reference';
import { hubSettings, type HubSettings } from './settings';

/** The local path of a source on the hub. A model that is whole in the cache costs no request. */
export async function fetchModel(reference: HubReference, options: Options): Promise<string> {
  const { repo, revision, file, tag } = reference;
  const source = `hf:${repo}${file ? `/${file}` : tag ? `:${tag}` : ''}`;
  const settings = await hubSettings();
  const cache = new RepoCache(settings.cache, repo);
  const latest = await cache.commitOf(revision);
  // Fetching a second file may have moved `main` past the commit that the first is cached under.
  const earlier = revision === 'main' && (file ?? tag) ? await cache.commits() : [];
  for (const commit of latest ? [latest, ...earlier] : earlier) {
    const path = await findCached(cache.snapshot(commit), reference);
    if (path) return path;
  }
  if (settings.offline) {
    throw new TokenstepError(
      'MODEL_NOT_FOUND',
      `${source} is not in ${settings.cache}, and HF_HUB_OFFLINE is set: unset it to download the model.`,
    );
  }
  const watched = abortingOnThrow(options);
  try {
    return await new Fetch(settings, reference, cache, watched).run();
  } catch (error) {
    watched.signal?.throwIfAborted();
    if (error instanceof TokenstepError) throw error;
    const { message, cause } = error as Error & { cause?: Error };
    const problem = isFileError(error)
      ? `into ${settings.cache} (${message}): make room there or set HF_HUB_CACHE`
      : `from ${settings.endpoint} (${cause?.message || message}): check the network`;
    throw new TokenstepError('DOWNLOAD_FAILED', `Could not download ${source} ${problem}, and try again to resume.`, {
      cause: error,
    });
  }
}

/** An error from the caller's `onProgress` acts as an abort, so it is neither retried nor taken for the network's. */
function abortingOnThrow({ signal, onProgress }: Options): Options {
  const controller = new AbortController();
  return {
    signal: signal ? AbortSignal.any([signal, controller.signal]) : controller.signal,
    onProgress(progress) {
      try {
        onProgress?.(progress);
      } catch (error) {
        controller.abort(error);
      }
    },
  };
}

async function findCached(snapshot: string, { file, tag }: HubReference): Promise<string | undefined> {
  const has = (name: string): boolean => existsSync(join(snapshot, name));
  const isWhole = (name: string): boolean => partNames(name).every(has);
  if (file) return isWhole(file) ? join(snapshot, file) : undefined;
  if (tag) {
    const names = await readdir(snapshot, { recursive: true }).catch(() => []);
    const picked = pickFile(
      names.map((name) => name.replaceAll(sep, '/')),
      tag,
    );
    return picked && isWhole(picked) ? join(snapshot, picked) : undefined;
  }
  if (![FOLDER.config, ...(await weightFiles(snapshot))].every(has)) return undefined;
  return has(FOLDER.tokenizer) || readsBytes(await modelType(snapshot)) ? snapshot : undefined;
}

async function modelType(folder: string): Promise<string> {
  return (await requireJson(folder, FOLDER.config)).text('model_type');
}

/** Whether the architecture needs no tokenizer. */
const readsBytes = (type: string): boolean => type === 'bdh';

/** One visit to the hub. Every file comes from the commit that the first one did. */
class Fetch {
  private readonly client: HubClient;
  private commit?: string;

  constructor(
    settings: HubSettings,
    private readonly reference: HubReference,
    private readonly cache: RepoCache,
    private readonly options: Options,
  ) {
    this.client = new HubClient(settings, reference.repo, options.signal);
  }

  async run(): Promise<string> {
    const { tag } = this.reference;
    const file = tag === undefined ? this.reference.file : await this.pick(tag);
    if (file === undefined) await this.getFolder();
    else await this.getAll(partNames(file));
    await this.cache.setCommit(this.reference.revision, this.revision);
    return join(this.snapshot, file ?? '');
  }

  private get revision(): string {
    return this.commit ?? this.reference.revision;
  }

  private get snapshot(): string {
    return this.cache.snapshot(this.revision);
  }

  /** The optional files come before the last that is needed, so a snapshot that has all it needs has those too. */
  private async getFolder(): Promise<void> {
    if (!(await this.get(FOLDER.config))) await this.explainMissing(FOLDER.config);
    const type = await modelType(this.snapshot);
    // Before gigabytes are fetched for nothing.
    findArchitecture(`hf:${this.reference.repo}`, type);
    for (const name of [FOLDER.generationConfig, FOLDER.tokenizerConfig, FOLDER.specialTokens, FOLDER.chatTemplate])
      await this.get(name);
    if (!(await this.get(FOLDER.tokenizer)) && !readsBytes(type)) await this.explainMissing(FOLDER.tokenizer);
    if (await this.get(FOLDER.weights)) return;
    await this.get(FOLDER.weightIndex);
    await this.getAll(await weightFiles(this.snapshot));
  }

  private async pick(tag: string): Promise<string> {
    return pickFile(await this.client.list(), tag) ?? this.explainMissing(`GGUF file for ${tag}`);
  }

  private async getAll(names: readonly string[]): Promise<void> {
    for (const name of names) if (!(await this.get(name))) await this.explainMissing(name);
  }

  /** Returns whether the repository has the file. */
  private async get(name: string): Promise<boolean> {
    const remote = await this.client.describe(name, this.revision);
    if (!remote) return false;
    this.commit ??= remote.commit;
    const blob = this.cache.blob(remote.etag);
    if (!existsSync(blob)) await download(this.client, remote, blob, this.options);
    await this.cache.link(this.commit, name, remote.etag);
    return true;
  }

  private async explainMissing(name: string): Promise<never> {
    const model = `hf:${this.reference.repo}`;
    const names = await this.client.list();
    const choices = modelFiles(names);
    if (choices.length === 0 && names.includes(FOLDER.adapterConfig)) refuseAdapter(model);
    if (choices.length === 0) missing(model, name);
    throw new TokenstepError(
      'MODEL_NOT_FOUND',
      `${model} has no ${name}: use ${model}/ followed by one of ${choices.slice(0, 30).join(', ')}.`,
    );
  }
}
