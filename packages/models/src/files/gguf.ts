import { existsSync } from 'node:fs';
import { readlink, realpath } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { invalidModel, unsupportedModel } from '../errors';
import { LIMITS } from '../limits';
import { GgufCursor, NeedMoreBytes } from './gguf-cursor';
import { partNames } from './gguf-parts';
import { refuseAsGguf } from './impostors';
import { LOCAL_FILES, type Files } from './read';
import { isIndex, Settings } from './settings';
import type { FileStamps } from './stamps';
import { checkSizes, type StoredTensor } from './tensor';

export interface GgufFile {
  readonly metadata: Settings;
  /** Each value of the metadata as the file has it, from its type on. */
  readonly encoded: ReadonlyMap<string, Buffer>;
  readonly tensors: StoredTensor[];
}

/** GGML's tensor types by id, so that even one that we cannot run is named. */
// prettier-ignore
export const GGML_TYPES: Partial<Record<number, string>> = {
  0: 'f32', 1: 'f16', 2: 'q4_0', 3: 'q4_1', 6: 'q5_0', 7: 'q5_1', 8: 'q8_0', 9: 'q8_1', 10: 'q2_k', 11: 'q3_k',
  12: 'q4_k', 13: 'q5_k', 14: 'q6_k', 15: 'q8_k', 16: 'iq2_xxs', 17: 'iq2_xs', 18: 'iq3_xxs', 19: 'iq1_s',
  20: 'iq4_nl', 21: 'iq3_s', 22: 'iq2_s', 23: 'iq4_xs', 24: 'i8', 25: 'i16', 26: 'i32', 27: 'i64', 28: 'f64',
  29: 'iq1_m', 30: 'bf16', 34: 'tq1_0', 35: 'tq2_0', 39: 'mxfp4', 40: 'nvfp4', 41: 'q1_0', 42: 'q2_0', 43: 'f8_e4m3',
  142: 'pq2_0', 143: 'ptq1_0',
};

/** Reads the header of a GGUF file, version 2 or 3. Any part of a split file gives the whole, as if it were one. */
export async function readGguf(path: string, stamps?: FileStamps): Promise<GgufFile> {
  await stamps?.note(path);
  const given = await readPart(path);
  const count = given.metadata.get('split.count');
  if (!isIndex(count) || count < 2) return given;

  const paths = await findParts(path, count);
  if (paths.length !== count) {
    const ending = `-00001-of-${String(count).padStart(5, '0')}.gguf`;
    const feature = `split.count = ${count} under a name that is not a part's`;
    throw unsupportedModel(path, feature, `give the parts back their names, of which the first ends in ${ending}`);
  }
  for (const name of paths) await stamps?.note(name);
  const parts: GgufFile[] = [];
  for (const [index, name] of paths.entries()) {
    if (!existsSync(name))
      throw new TokenstepError(
        'MODEL_NOT_FOUND',
        `${name} is missing: put all ${count} parts of the model in one folder.`,
      );
    const part = name === path ? given : await readPart(name);
    const isInPlace = part.metadata.get('split.no') === index && part.metadata.get('split.count') === count;
    if (!isInPlace) throw invalidModel(name, `is not part ${index + 1} of ${count}`);
    // Only the first part's metadata is kept, and each holds on to the bytes that were read.
    parts.push(index === 0 ? part : { ...parts[0], tensors: part.tensors });
  }
  const tensors = parts.flatMap((part) => part.tensors);
  if (tensors.length !== parts[0].metadata.get('split.tensors.count'))
    throw invalidModel(path, 'has parts that do not belong together');
  const unsplit = <T>(entries: Iterable<[string, T]>): [string, T][] =>
    [...entries].filter(([key]) => !key.startsWith('split.'));
  const values = Object.fromEntries(unsplit(Object.entries(parts[0].metadata.values)));
  return { metadata: new Settings(paths[0], values), encoded: new Map(unsplit(parts[0].encoded)), tensors };
}

/** The other parts lie beside the one that was given, or beside what it is a link to. */
async function findParts(path: string, count: number): Promise<string[]> {
  const paths = partNames(path);
  const isWhole = paths.length === count && paths.every((name) => existsSync(name));
  const target = isWhole ? undefined : await readlink(path).catch(() => undefined);
  const linked = target === undefined ? [] : await findParts(resolve(await realpath(dirname(path)), target), count);
  return linked.length === count ? linked : paths;
}

/** The header of one file, which may be a part of a split model. */
export async function readPart(path: string, files: Files = LOCAL_FILES): Promise<GgufFile> {
  const size = await files.size(path);
  // A header does not state its length. Most fit in the first read.
  for (let length = 16 << 20; ; length *= 4) {
    const bytes = await files.read(path, 0, Math.min(length, size));
    if (bytes.toString('latin1', 0, 4) !== 'GGUF') refuseAsGguf(path, bytes);
    try {
      return parseHeader(path, new GgufCursor(path, bytes, size), size);
    } catch (error) {
      if (!(error instanceof NeedMoreBytes)) throw error;
    }
  }
}

function parseHeader(path: string, cursor: GgufCursor, size: number): GgufFile {
  cursor.u32();
  const version = cursor.u32();
  if (version !== 2 && version !== 3) {
    const feature = version > 0 && version % 0x10000 === 0 ? 'big-endian GGUF' : `GGUF version ${version}`;
    throw unsupportedModel(path, feature, 'use a little-endian file of version 2 or 3');
  }
  const tensorCount = cursor.count(24, LIMITS.ggufEntries);
  const values = Object.create(null) as Record<string, unknown>;
  const encoded = new Map<string, Buffer>();
  for (let left = cursor.count(13, LIMITS.ggufEntries); left > 0; left--) {
    const [key, start] = [cursor.string(), cursor.position];
    values[key] = cursor.value(cursor.u32());
    encoded.set(key, cursor.since(start));
  }
  const metadata = new Settings(path, values);

  const listed: StoredTensor[] = [];
  while (listed.length < tensorCount) listed.push(parseTensor(path, cursor));
  const alignment = metadata.count('general.alignment', 32);
  const dataStart = Math.ceil(cursor.position / alignment) * alignment;
  const tensors = listed.map((tensor) => ({ ...tensor, offset: dataStart + tensor.offset }));
  checkSizes(tensors, size);
  return { metadata, encoded, tensors };
}

function parseTensor(path: string, cursor: GgufCursor): StoredTensor {
  const name = cursor.string();
  const dimensions = cursor.u32();
  if (dimensions > 4) throw invalidModel(path, `gives a tensor ${dimensions} dimensions`);
  const shape = Array.from({ length: dimensions }, () => cursor.u64()).reverse();
  const type = cursor.u32();
  return { name, path, shape, type: GGML_TYPES[type] ?? `#${type}`, offset: cursor.u64() };
}
