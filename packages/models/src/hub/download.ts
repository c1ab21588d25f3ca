import { createHash } from 'node:crypto';
import { constants, existsSync, renameSync, rmSync, statSync, type BigIntStats } from 'node:fs';
import { mkdir, open, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import { isFileError, replaceFile } from '../files/write';
import { LIMITS } from '../limits';
import type { HubClient, RemoteFile } from './client';

export type Options = Pick<LoadOptions, 'signal' | 'onProgress'>;

/**
 * Downloads a file to `path`, going on from what an earlier try left, and checks it before it takes that name.
 *
 * It needs no lock. Processes share one partial file, to which each adds only what is not yet there, and each checks the
 * whole of it.
 */
export async function download(client: HubClient, remote: RemoteFile, path: string, options: Options): Promise<void> {
  const mismatch = `${remote.name} of hf:${client.repo} does not match the hub's size and hash, and was discarded: try again.`;
  await mkdir(dirname(path), { recursive: true });
  // With no size to go by, a partial file cannot be told from a whole one, so none is kept.
  if (remote.size === undefined) {
    return replaceFile(path, async (temporary) => {
      const { isSound } = await fetchInto(temporary, client, remote, options);
      if (!isSound) throw new TokenstepError('DOWNLOAD_FAILED', mismatch);
    });
  }
  const partial = `${path}.incomplete`;
  for (let attempt = 1; !existsSync(path); attempt++) {
    const wasResumed = existsSync(partial);
    const { isSound, stats } = await fetchInto(partial, client, remote, options);
    // Another process may have renamed or discarded our file, and a third begun a new one under its name.
    const isOurs = statSync(partial, { bigint: true, throwIfNoEntry: false })?.ino === stats.ino;
    try {
      if (isOurs && isSound && !existsSync(path)) renameSync(partial, path);
      else if (isOurs) rmSync(partial, { force: true });
    } catch (error) {
      if (!existsSync(path)) throw error;
    }
    const isHopeless = (!isSound && !wasResumed) || attempt === LIMITS.connections;
    if (isHopeless && !existsSync(path)) throw new TokenstepError('DOWNLOAD_FAILED', mismatch);
  }
}

async function fetchInto(
  path: string,
  client: HubClient,
  remote: RemoteFile,
  options: Options,
): Promise<{ isSound: boolean; stats: BigIntStats }> {
  await using file = await open(path, constants.O_RDWR | constants.O_CREAT);
  await fill(client, remote, file, options);
  await file.sync();
  return { isSound: await matches(remote, file, options), stats: await file.stat({ bigint: true }) };
}

/** Writes the rest of the file, and picks up again after a cut connection. */
async function fill(
  client: HubClient,
  remote: RemoteFile,
  file: FileHandle,
  { signal, onProgress }: Options,
): Promise<void> {
  const { name, size } = remote;
  let bytes = (await file.stat()).size;
  for (let attempt = 1; size === undefined || bytes < size; attempt++) {
    try {
      const { start, body } = await client.open(remote, bytes);
      bytes = start;
      for await (const chunk of body) {
        if (size !== undefined && bytes + chunk.length > size) return;
        // What is there may have been checked already, by a process that is now reading it.
        for (let done = Math.max(0, (await file.stat()).size - bytes); done < chunk.length;)
          done += (await file.write(chunk, done, chunk.length - done, bytes + done)).bytesWritten;
        bytes += chunk.length;
        onProgress?.({ stage: 'download', name, bytes, totalBytes: size ?? bytes });
      }
      if (size === undefined) return;
      if (bytes < size) throw new Error(`the connection closed after ${bytes} of ${size} bytes`);
    } catch (error) {
      if (error instanceof TokenstepError || isFileError(error) || signal?.aborted || attempt === LIMITS.connections)
        throw error;
      await sleep(100 * attempt * attempt, undefined, { signal });
    }
  }
}

async function matches({ size, hash }: RemoteFile, file: FileHandle, { signal }: Options): Promise<boolean> {
  const actual = (await file.stat()).size;
  if (actual !== (size ?? actual)) return false;
  if (!hash) return true;
  const digest = hash.length === 64 ? createHash('sha256') : createHash('sha1').update(`blob ${actual}\0`);
  const buffer = Buffer.allocUnsafe(1 << 20);
  for (let position = 0, read = -1; read !== 0; position += read) {
    signal?.throwIfAborted();
    read = (await file.read(buffer, 0, buffer.length, position)).bytesRead;
    digest.update(buffer.subarray(0, read));
  }
  return digest.digest('hex') === hash;
}
