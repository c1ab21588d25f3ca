import { open, readFile, stat } from 'node:fs/promises';
import { invalidModel, unreadable } from '../errors';
import { Settings } from './settings';

/** The size of a regular file. */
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
  try {
    const bytes = await readFile(path);
    const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
    return new TextDecoder(encoding).decode(bytes);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw unreadable(path, error);
  }
}

/** A file that holds a JSON object, or undefined if there is none. */
export async function readJson(path: string): Promise<Settings | undefined> {
  const text = await readText(path);
  return text === undefined ? undefined : parseJson(path, text);
}

export function parseJson(path: string, text: string): Settings {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw invalidModel(path, `is not valid JSON (${(error as Error).message})`, error);
  }
  return new Settings(path, value);
}
