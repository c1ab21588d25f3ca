import { createHash } from 'node:crypto';
import { constants, existsSync, fstatSync, renameSync, rmSync, statSync, writeSync, type BigIntStats } from 'node:fs';
import { mkdir, open, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import { replaceFile } from '../files/write';
import { LIMITS } from '../limits';
import type { HubClient, RemoteFile } from './client';
import { RequestFailure } from './failure';
import { claimPartial } from './leftovers';
import { PATIENT, retrying } from './retry';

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
  const partial = await claimPartial(path);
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
    const isHopeless = (!isSound && !wasResumed) || attempt === LIMITS.tries;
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

/** Writes the rest of the file. It takes any number of connections, so long as they bring new bytes. */
async function fill(client: HubClient, remote: RemoteFile, file: FileHandle, options: Options): Promise<void> {
  const length = (): number => fstatSync(file.fd).size;

  /** Returns whether there is no more to ask for. A connection that brought new bytes has not failed, however it ended. */
  async function advance(): Promise<boolean> {
    const before = length();
    if (before >= (remote.size ?? Infinity)) return true;
    try {
      if (await receive(client, remote, file, options)) return true;
      const problem = `the connection closed after ${length()} of ${String(remote.size)} bytes`;
      throw new RequestFailure(problem, 'check the network', { transient: 'connection' });
    } catch (error) {
      const wasCut = error instanceof RequestFailure && error.transient === 'connection';
      if (wasCut && length() > before) return false;
      throw error;
    }
  }

  for (let isDone = false; !isDone;) isDone = await retrying(advance, PATIENT, options.signal);
}

/** Writes what one response brings. Returns whether it reached the end of the file. */
async function receive(client: HubClient, remote: RemoteFile, file: FileHandle, options: Options): Promise<boolean> {
  const { name, size } = remote;
  const { start, body } = await client.open(remote, fstatSync(file.fd).size);
  let bytes = start;
  for await (const chunk of body) {
    if (size !== undefined && bytes + chunk.length > size) return true;
    writeMissing(file, chunk, bytes);
    bytes += chunk.length;
    options.onProgress?.({ stage: 'download', name, bytes, totalBytes: size ?? bytes });
  }
  return size === undefined || bytes === size;
}

/**
 * Writes the part of a chunk that the file lacks. Another process may finish the file and begin to load it, and a write
 * after that would count as a change to the model. So nothing is awaited between looking and writing.
 */
function writeMissing({ fd }: FileHandle, chunk: Uint8Array, position: number): void {
  let done = Math.max(0, fstatSync(fd).size - position);
  while (done < chunk.length) done += writeSync(fd, chunk, done, chunk.length - done, position + done);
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
