import { invalidModel } from '../errors';
import { fileSize, parseJson, readBytes } from './read';
import { isIndex, type Settings } from './settings';
import { checkedSize, type StoredTensor } from './tensor';

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

/** Reads the header of one safetensors file. */
export async function readSafetensors(path: string): Promise<StoredTensor[]> {
  const size = await fileSize(path);
  const length = size < 8 ? Infinity : Number((await readBytes(path, 0, 8)).readBigUInt64LE());
  const dataStart = 8 + length;
  if (dataStart > size || length > MAX_HEADER_BYTES) {
    throw invalidModel(path, `is truncated or not a safetensors file (its header does not fit in its ${size} bytes)`);
  }
  const header = parseJson(path, (await readBytes(path, 8, length)).toString());
  const names = Object.keys(header.values).filter((name) => name !== '__metadata__');
  return names.map((name) => {
    const entry = header.section(name);
    const range = entry.list('data_offsets', isIndex);
    if (range.length !== 2) throw invalidModel(path, `has malformed offsets for ${name}`);
    const type = entry.text('dtype').toLowerCase();
    const tensor = { name, path, offset: dataStart + range[0], type, shape: entry.list('shape', isIndex) };
    const bytes = checkedSize(tensor, size);
    if (bytes === undefined || bytes === range[1] - range[0]) return tensor;
    throw invalidModel(path, `gives ${name} a size that does not match its shape`);
  });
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
