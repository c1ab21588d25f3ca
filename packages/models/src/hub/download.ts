import { createHash } from 'node:crypto';
import { constants, existsSync } from 'node:fs';
import { mkdir, open, rename, rm, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import type { HubClient, RemoteFile } from './client';

const ATTEMPTS = 4;

type Options = Pick<LoadOptions, 'signal' | 'onProgress'>;

/**
 * Downloads a file to `path`, going on from what an earlier try left, and checks it before it takes that name.
 *
 * It needs no lock. Two processes write the same bytes at the same offsets of one partial file, and each checks the
 * whole of it.
 */
export async function download(client: HubClient, remote: RemoteFile, path: string, options: Options): Promise<void> {
  const partial = `${path}.incomplete`;
  await mkdir(dirname(path), { recursive: true });
  const wasResumed = existsSync(partial);
  const file = await open(partial, constants.O_RDWR | constants.O_CREAT);
  let isSound: boolean;
  try {
    await fill(client, remote, file, options);
    isSound = await matches(remote, file, options);
    await file.sync();
  } finally {
    await file.close();
  }
  if (isSound) {
    await rename(partial, path).catch((error: unknown) => {
      if (!existsSync(path)) throw error; // or else another process finished first
    });
    return;
  }
  await rm(partial, { force: true });
  if (wasResumed) return download(client, remote, path, options);
  throw new TokenstepError(
    'DOWNLOAD_FAILED',
    `${remote.name} of hf:${client.repo} does not match the hub's size and hash, and was discarded: try again.`,
  );
}

/** Writes the rest of the file, and picks up again after a cut connection. */
async function fill(
  client: HubClient,
  remote: RemoteFile,
  file: FileHandle,
  { signal, onProgress }: Options,
): Promise<void> {
  const { name, size } = remote;
  // With no size to go by, a partial file cannot be told from a whole one.
  let bytes = size === undefined ? 0 : (await file.stat()).size;
  for (let attempt = 1; size === undefined || bytes < size; attempt++) {
    try {
      const { start, body } = await client.open(remote, bytes);
      bytes = start;
      for await (const chunk of body) {
        for (let done = 0; done < chunk.length;)
          done += (await file.write(chunk, done, chunk.length - done, bytes + done)).bytesWritten;
        bytes += chunk.length;
        if (size !== undefined && bytes > size) return;
        onProgress?.({ stage: 'download', name, bytes, totalBytes: size ?? bytes });
      }
      if (size === undefined) return;
      if (bytes < size) throw new Error(`the connection closed after ${bytes} of ${size} bytes`);
    } catch (error) {
      if (error instanceof TokenstepError || signal?.aborted || attempt === ATTEMPTS) throw error;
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
