import { TokenstepError } from '@tokenstep/core';
import { invalidModel, unsupportedModel } from '../errors';
import { GgufCursor, NeedMoreBytes } from './gguf-cursor';
import { fileSize, readBytes } from './read';
import { Settings } from './settings';
import { checkedSize, type StoredTensor } from './tensor';

export interface GgufFile {
  readonly metadata: Settings;
  readonly tensors: StoredTensor[];
}

/** GGML's tensor types by id, so that even one that we cannot run is named. */
// prettier-ignore
export const GGML_TYPES: Partial<Record<number, string>> = {
  0: 'f32', 1: 'f16', 2: 'q4_0', 3: 'q4_1', 6: 'q5_0', 7: 'q5_1', 8: 'q8_0', 9: 'q8_1', 10: 'q2_k', 11: 'q3_k',
  12: 'q4_k', 13: 'q5_k', 14: 'q6_k', 15: 'q8_k', 16: 'iq2_xxs', 17: 'iq2_xs', 18: 'iq3_xxs', 19: 'iq1_s',
  20: 'iq4_nl', 21: 'iq3_s', 22: 'iq2_s', 23: 'iq4_xs', 24: 'i8', 25: 'i16', 26: 'i32', 27: 'i64', 28: 'f64',
  29: 'iq1_m', 30: 'bf16', 34: 'tq1_0', 35: 'tq2_0', 39: 'mxfp4', 40: 'nvfp4', 41: 'q1_0', 42: 'q2_0', 142: 'pq2_0',
  143: 'ptq1_0',
};

/** Reads the header of a GGUF file, version 2 or 3. */
export async function readGguf(path: string): Promise<GgufFile> {
  const size = await fileSize(path);
  // A header does not state its length. Most fit in the first read.
  for (let length = 16 << 20; ; length *= 4) {
    const bytes = await readBytes(path, 0, Math.min(length, size));
    if (bytes.toString('latin1', 0, 4) !== 'GGUF') {
      const remedy = 'give a .gguf file, or the folder that holds config.json and the safetensors';
      throw new TokenstepError('INVALID_MODEL', `${path} is ${size === 0 ? 'empty' : 'not a GGUF file'}: ${remedy}.`);
    }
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
  const tensorCount = cursor.count(24);
  const values = Object.create(null) as Record<string, unknown>;
  for (let left = cursor.count(13); left > 0; left--) values[cursor.string()] = cursor.value(cursor.u32());
  const metadata = new Settings(path, values);

  const listed: StoredTensor[] = [];
  while (listed.length < tensorCount) listed.push(parseTensor(path, cursor));
  const alignment = metadata.count('general.alignment', 32);
  const dataStart = Math.ceil(cursor.position / alignment) * alignment;
  const tensors = listed.map((tensor) => ({ ...tensor, offset: dataStart + tensor.offset }));
  for (const tensor of tensors) checkedSize(tensor, size);
  return { metadata, tensors };
}

function parseTensor(path: string, cursor: GgufCursor): StoredTensor {
  const name = cursor.string();
  const dimensions = cursor.u32();
  if (dimensions > 4) throw invalidModel(path, `gives a tensor ${dimensions} dimensions`);
  const shape = Array.from({ length: dimensions }, () => cursor.u64()).reverse();
  const type = cursor.u32();
  return { name, path, shape, type: GGML_TYPES[type] ?? `#${type}`, offset: cursor.u64() };
}
