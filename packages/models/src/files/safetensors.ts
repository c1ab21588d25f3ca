import { invalidModel, pastLimit } from '../errors';
import { LIMITS } from '../limits';
import { checkDownloaded } from './impostors';
import { parseJson } from './json';
import { LOCAL_FILES, type Files } from './read';
import { isIndex, type Settings } from './settings';
import { checkSizes, type StoredTensor } from './tensor';

/** Reads the header of one safetensors file. */
export async function readSafetensors(path: string, files: Files = LOCAL_FILES): Promise<StoredTensor[]> {
  const size = await files.size(path);
  const start = await files.read(path, 0, Math.min(size, 256));
  checkDownloaded(path, start);
  const length = size < 8 ? Infinity : Number(start.readBigUInt64LE());
  const dataStart = 8 + length;
  if (dataStart > size) {
    throw invalidModel(path, `is truncated or not a safetensors file (its header does not fit in its ${size} bytes)`);
  }
  if (length > LIMITS.headerBytes) throw pastLimit(path, LIMITS.headerBytes, 'bytes in its header');
  const header = parseJson(path, (await files.read(path, 8, length)).toString());
  const names = Object.keys(header.values).filter((name) => name !== '__metadata__');
  const ranges = names.map((name) => header.section(name).list('data_offsets', isIndex));
  const tensors = names.map((name, index) => {
    if (ranges[index].length !== 2) throw invalidModel(path, `has malformed offsets for ${name}`);
    const entry = header.section(name);
    const type = entry.text('dtype').toLowerCase();
    return { name, path, offset: dataStart + ranges[index][0], type, shape: entry.list('shape', isIndex) };
  });
  checkSizes(tensors, size).forEach((bytes, index) => {
    if (bytes !== undefined && bytes !== ranges[index][1] - ranges[index][0])
      throw invalidModel(path, `gives ${names[index]} a size that does not match its shape`);
  });
  return tensors;
}

/** The files that a `model.safetensors.index.json` lists. Each is a plain name, so none lies outside the folder. */
export function shardNames(index: Settings): string[] {
  const places = index.section('weight_map');
  const names = [...new Set(Object.keys(places.values).map((tensor) => places.text(tensor)))];
  const stray = names.find((name) => !/^[^/\\:\0]+\.safetensors$/.test(name));
  if (stray !== undefined)
    throw invalidModel(index.path, `lists '${stray}', which is not a safetensors file beside it`);
  return names;
}
