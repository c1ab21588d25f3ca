import { Buffer } from 'node:buffer';
import { open, stat } from 'node:fs/promises';
import { decodeText, TokenstepError } from '@tokenstep/core';
import { invalidModel, pastLimit, unreadable } from '../errors';
import { LIMITS } from '../limits';
import { checkDownloaded } from './impostors';

/** Where the bytes of a model's files come from: the disk, or the hub before they are downloaded. */
export interface Files {
  size(path: string): Promise<number>;
  /** Exactly `length` bytes. */
  read(path: string, offset: number, length: number): Promise<Buffer>;
}

export const LOCAL_FILES: Files = { size: fileSize, read: readBytes };

/** The size of a regular file. A pipe or a device might never end. */
export async function fileSize(path: string): Promise<number> {
  const stats = await stat(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  if (!stats.isFile()) throw invalidModel(path, 'is not a regular file');
  return stats.size;
}

/** Exactly `length` bytes. The caller has checked them against the file's size. */
export async function readBytes(path: string, offset: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(length);
  let done = 0;
  try {
    await using file = await open(path);
    for (let read = -1; done < length && read !== 0; done += read) {
      read = (await file.read(bytes, done, length - done, offset + done)).bytesRead;
    }
  } catch (error) {
    throw unreadable(path, error);
  }
  if (done < length) throw invalidModel(path, 'is truncated');
  return bytes;
}

/** A text file as any editor may have saved it, or undefined if there is none. */
export async function readText(path: string): Promise<string | undefined> {
  const size = await fileSize(path).catch((error: unknown) => {
    if ((error as TokenstepError).code !== 'MODEL_NOT_FOUND') throw error;
  });
  if (size === undefined) return undefined;
  if (size > LIMITS.headerBytes) throw pastLimit(path, LIMITS.headerBytes, 'bytes');
  const bytes = await readBytes(path, 0, size);
  checkDownloaded(path, bytes);
  try {
    return decodeText(bytes, path);
  } catch (cause) {
    throw new TokenstepError('INVALID_MODEL', (cause as Error).message, { cause });
  }
}
