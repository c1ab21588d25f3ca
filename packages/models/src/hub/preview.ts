// Reads the headers of a model's files where they lie on the hub, so that gigabytes are not fetched for nothing.
import { findArchitecture } from '../architectures';
import { readPart } from '../files/gguf';
import type { Files } from '../files/read';
import { folderCheckpoint, ggufCheckpoint, readConfig } from '../files/read-checkpoint';
import { Refusals } from '../files/refusals';
import { readSafetensors } from '../files/safetensors';
import { checkBeforeDownload } from '../support';
import type { HubClient, RemoteFile } from './client';

/** Weights up to this size cost about as much to download as their headers do. */
const SMALL_BYTES = 32 << 20;

/** Refuses a folder whose config.json names an unknown architecture, before anything else is downloaded. */
export async function checkConfig(model: string, folder: string): Promise<void> {
  const refusals = new Refusals(model);
  const config = await refusals.attempt(() => readConfig(folder, refusals));
  const type = config?.text('model_type');
  const isKnown = config && (await refusals.attempt(() => findArchitecture(model, type ?? '', config)));
  // With a known architecture, the headers of the weights may add to the list.
  if (!isKnown) refusals.throwIfRefused();
  refusals.throwIfFailed();
}

/**
 * Refuses a model that could not run.
 *
 * @param weights - The parts of a GGUF file, or a folder's safetensors.
 * @param folder - Where a folder's other files have been downloaded.
 */
export async function preview(client: HubClient, weights: readonly RemoteFile[], folder?: string): Promise<void> {
  if (weights.reduce((total, { size = 0 }) => total + size, 0) <= SMALL_BYTES) return;
  const model = `hf:${client.repo}`;
  const byPath = new Map(weights.map((remote) => [`${model}/${remote.name}`, remote]));
  const remoteOf = (path: string): RemoteFile => byPath.get(path) as RemoteFile;
  const files: Files = {
    size: (path) => Promise.resolve(remoteOf(path).size ?? 0),
    read: (path, offset, length) => client.readRange(remoteOf(path), offset, length),
  };
  async function readEach<T>(read: (path: string, files: Files) => Promise<T>): Promise<T[]> {
    const headers: T[] = [];
    for (const path of byPath.keys()) headers.push(await read(path, files));
    return headers;
  }

  await checkBeforeDownload(model, async (refusals) => {
    if (folder !== undefined)
      return folderCheckpoint(
        folder,
        await readConfig(folder, refusals),
        (await readEach(readSafetensors)).flat(),
        files,
      );
    const parts = await readEach(readPart);
    const { metadata } = parts[0];
    return ggufCheckpoint(
      metadata.path,
      { metadata, tensors: parts.flatMap(({ tensors }) => tensors) },
      refusals,
      files,
    );
  });
}
