import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { FOLDER, missing, weightFiles } from '../files/folder';
import { partNames } from '../files/gguf-parts';
import { refuseAdapter } from '../files/impostors';
import type { RepoCache } from './cache';
import { HubClient, type RemoteFile } from './client';
import { download, type Options } from './download';
import { RequestFailure } from './failure';
import { modelType, OPTIONAL_FILES, readsBytes, type CachedModel } from './find-cached';
import { claimPartial, clearLeftovers } from './leftovers';
import { modelFiles, pickFile } from './pick-file';
import { checkConfig, preview } from './preview';
import type { HubReference } from './reference';
import { MODULE_FILES } from './retrieval-files';
import { BRIEF } from './retry';
import type { HubSettings } from './settings';

/** One visit to the hub. Every file comes from the commit that the first one did. */
export class Visit {
  private readonly client: HubClient;
  private commit?: string;
  private hasCleared = false;

  constructor(
    private readonly settings: HubSettings,
    private readonly reference: HubReference,
    private readonly cache: RepoCache,
    private readonly options: Options,
  ) {
    this.client = new HubClient(settings, reference.repo, options.signal);
  }

  /** Downloads the model as its revision now has it, and gives its path. */
  async fetch(): Promise<string> {
    const { tag, folderFiles } = this.reference;
    const file = tag === undefined ? this.reference.file : await this.pick(tag);
    if (file !== undefined) await this.getWeights(partNames(file));
    else if (folderFiles) await this.getAll(folderFiles);
    else await this.getFolder();
    await this.cache.setCommit(this.reference.revision, this.revision);
    return join(this.snapshot, file ?? '');
  }

  /** Adds the optional files that a cached folder lacks. They come from its own commit, so the model is not updated. */
  async complete(cached: CachedModel): Promise<void> {
    this.commit = cached.commit;
    for (const name of cached.missing) {
      const remote = await this.client.describe(name, cached.commit);
      if (!remote) {
        const problem = `${name} is not in the cache, and the hub no longer has it at commit ${cached.commit}`;
        throw new RequestFailure(problem, `delete ${cached.path}`);
      }
      await this.store(remote);
    }
    for (const remote of await this.lookFor(cached.unknown)) await this.store(remote);
  }

  private get revision(): string {
    return this.commit ?? this.reference.revision;
  }

  private get snapshot(): string {
    return this.cache.snapshot(this.revision);
  }

  /**
   * Those of the files that the hub says it has. The folder may well be whole without them, so a hub that is out of
   * reach, or that no longer lets us in, is no error.
   */
  private async lookFor(names: readonly string[]): Promise<RemoteFile[]> {
    const found: RemoteFile[] = [];
    try {
      // A mirror answers 404 both for a file that is absent and for a commit that it does not know.
      if (names.length === 0 || !(await this.client.describe(FOLDER.config, this.revision, BRIEF))) return [];
      for (const name of names) {
        const remote = await this.client.describe(name, this.revision, BRIEF);
        if (remote) found.push(remote);
        else await this.cache.noteAbsent(this.revision, name);
      }
    } catch {
      this.options.signal?.throwIfAborted();
    }
    return found;
  }

  /** The optional files come before the last that is needed, so a snapshot that has all it needs has those too. */
  private async getFolder(): Promise<void> {
    if (!(await this.get(FOLDER.config))) await this.explainMissing(FOLDER.config);
    const type = await modelType(this.snapshot);
    await checkConfig(`hf:${this.reference.repo}`, this.snapshot);
    for (const name of OPTIONAL_FILES) await this.get(name);
    if (await this.get(FOLDER.modules)) for (const name of MODULE_FILES) await this.get(name);
    if (!(await this.get(FOLDER.tokenizer)) && !readsBytes(type)) await this.explainMissing(FOLDER.tokenizer);
    if (this.cache.has(this.revision, FOLDER.weights)) return;
    const whole = await this.describe(FOLDER.weights);
    if (whole) return this.storeWeights([whole], this.snapshot);
    await this.get(FOLDER.weightIndex);
    await this.getWeights(await weightFiles(this.snapshot), this.snapshot);
  }

  /** @param folder - Where the other files of a folder are. */
  private async getWeights(names: readonly string[], folder?: string): Promise<void> {
    const remotes: RemoteFile[] = [];
    for (const name of names) {
      if (this.commit && this.cache.has(this.commit, name)) continue;
      remotes.push((await this.describe(name)) ?? (await this.explainMissing(name)));
    }
    // A download that is being resumed has been checked before.
    return remotes.length === names.length ? this.storeWeights(remotes, folder) : this.storeAll(remotes);
  }

  private async storeWeights(remotes: readonly RemoteFile[], folder?: string): Promise<void> {
    const isNew = !remotes.every(({ etag }) => existsSync(this.cache.blob(etag)));
    if (this.reference.isChecked && isNew) await preview(this.client, remotes, folder);
    this.options.signal?.throwIfAborted();
    await this.storeAll(remotes);
  }

  private async storeAll(remotes: readonly RemoteFile[]): Promise<void> {
    for (const remote of remotes) await this.store(remote);
  }

  private async pick(tag: string): Promise<string> {
    return pickFile(await this.client.list(this.revision), tag) ?? this.explainMissing(`GGUF file for ${tag}`);
  }

  private async getAll(names: readonly string[]): Promise<void> {
    for (const name of names) if (!(await this.get(name))) await this.explainMissing(name);
  }

  /** Returns whether the repository has the file. */
  private async get(name: string): Promise<boolean> {
    if (this.commit && this.cache.has(this.commit, name)) return true;
    const remote = await this.describe(name);
    if (remote) await this.store(remote);
    return remote !== undefined;
  }

  private async describe(name: string): Promise<RemoteFile | undefined> {
    const remote = await this.client.describe(name, this.revision);
    if (remote) this.commit ??= remote.commit;
    else if (this.commit) await this.cache.noteAbsent(this.commit, name);
    return remote;
  }

  private async store(remote: RemoteFile): Promise<void> {
    this.commit ??= remote.commit;
    // Where links are not allowed, another client keeps a file in the snapshot alone, with no blob.
    if (this.cache.has(this.commit, remote.name)) return;
    const blob = this.cache.blob(remote.etag);
    if (!existsSync(blob)) {
      await this.makeRoomFor(blob);
      await download(this.client, remote, blob, this.options);
    }
    await this.cache.link(this.commit, remote.name, remote.etag);
  }

  /** Clears the cache's leftovers once in a visit, all but the one that this download is about to go on with. */
  private async makeRoomFor(blob: string): Promise<void> {
    if (this.hasCleared) return;
    this.hasCleared = true;
    await claimPartial(blob);
    await clearLeftovers(this.settings.cache);
  }

  private async explainMissing(name: string): Promise<never> {
    const model = `hf:${this.reference.repo}`;
    const names = await this.client.list(this.revision);
    const choices = modelFiles(names);
    if (choices.length === 0 && this.reference.folderFiles)
      throw new TokenstepError(
        'MODEL_NOT_FOUND',
        `${model} has no ${name}: give a PEFT adapter in safetensors, or a GGUF file.`,
      );
    if (choices.length === 0 && names.includes(FOLDER.adapterConfig)) refuseAdapter(model);
    if (choices.length === 0) missing(model, name);
    throw new TokenstepError(
      'MODEL_NOT_FOUND',
      `${model} has no ${name}: use ${model}/ followed by one of ${choices.slice(0, 30).join(', ')}.`,
    );
  }
}
