// What `torch.save` writes: a zip archive without compression, which has a pickle that lists the tensors, and an entry for
// each storage. So a tensor lies in the file as it would in a safetensors file.
import { invalidModel, pastLimit, unsupportedModel } from '../errors';
import { LIMITS } from '../limits';
import { checkDownloaded } from './impostors';
import { PickledCall, readPickle } from './pickle';
import { fileSize, readBytes } from './read';
import { isIndex, isText } from './settings';
import { checkSizes, elementCount, type StoredTensor } from './tensor';

/** The name that safetensors gives each type, and the size of an element. */
const STORAGES = new Map<unknown, { type: string; bytes: number }>([
  ['torch.FloatStorage', { type: 'f32', bytes: 4 }],
  ['torch.HalfStorage', { type: 'f16', bytes: 2 }],
  ['torch.BFloat16Storage', { type: 'bf16', bytes: 2 }],
  ['torch.LongStorage', { type: 'i64', bytes: 8 }],
  ['torch.BoolStorage', { type: 'bool', bytes: 1 }],
]);

/** The sizes of a zip's records, before the names and the extra fields that follow them. */
const RECORD_BYTES = { end: 22, listing: 46, local: 30 };
const END_SIGNATURE = 0x0605_4b50;
const MOST_ZIP_BYTES = 0xffff_ffff;
const REMEDY = 'save it as model.safetensors';

interface ZipEntry {
  readonly offset: number;
  readonly size: number;
}

/** Reads the list of tensors of a file that PyTorch saved. */
export async function readTorchFile(path: string): Promise<StoredTensor[]> {
  const size = await fileSize(path);
  checkDownloaded(path, await readBytes(path, 0, Math.min(size, 256)));
  if (size >= MOST_ZIP_BYTES) throw unsupportedModel(path, "PyTorch's format for 4 GiB or more", REMEDY);
  const entries = await readZip(path, size);
  const listing = entries.get('data.pkl');
  if (!listing) throw invalidModel(path, 'has no list of tensors');
  if (listing.size > LIMITS.headerBytes) throw pastLimit(path, LIMITS.headerBytes, 'bytes in its list of tensors');
  const saved = readPickle(path, await readBytes(path, listing.offset, listing.size));
  if (!(saved instanceof Map)) throw unsupportedModel(path, 'something else than a dictionary of tensors', REMEDY);
  const tensors = [...saved].map(([name, value]) => tensorOf(path, isText(name) ? name : '', value, entries));
  checkSizes(tensors, size);
  return tensors;
}

function tensorOf(path: string, name: string, value: unknown, entries: ReadonlyMap<string, ZipEntry>): StoredTensor {
  const isTensor = value instanceof PickledCall && value.name === 'torch._utils._rebuild_tensor_v2';
  const [storage, skipped, shape, strides] = asList(isTensor && value.args);
  const [, storageType, key] = asList(storage);
  const kind = STORAGES.get(storageType);
  const entry = isText(key) ? entries.get(`data/${key}`) : undefined;
  if (!kind || !entry || !isIndex(skipped) || !Array.isArray(shape) || !shape.every(isIndex))
    throw unsupportedModel(path, `a ${name} that is not a plain tensor`, REMEDY);

  const isInOrder = (length: number, axis: number): boolean =>
    length === 1 || asList(strides)[axis] === elementCount(shape.slice(axis + 1));
  if (shape.length > 8 || !shape.every(isInOrder))
    throw unsupportedModel(path, `a ${name} that is not contiguous`, REMEDY);
  if ((skipped + elementCount(shape)) * kind.bytes > entry.size)
    throw invalidModel(path, `has too few bytes for ${name}`);
  return { name, path, offset: entry.offset + skipped * kind.bytes, type: kind.type, shape };
}

function asList(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : [];
}

/** Where the contents of each entry lie, by its name without the folder that all of them are in. */
async function readZip(path: string, size: number): Promise<Map<string, ZipEntry>> {
  const malformed = (): Error => invalidModel(path, 'is truncated, or not a file that PyTorch 1.6 or later saved');
  const end = await readBytes(path, Math.max(0, size - RECORD_BYTES.end), Math.min(size, RECORD_BYTES.end));
  if (end.length < RECORD_BYTES.end || end.readUInt32LE() !== END_SIGNATURE) throw malformed();
  const [count, listBytes, listStart] = [end.readUInt16LE(10), end.readUInt32LE(12), end.readUInt32LE(16)];
  if (listStart + listBytes > size || listBytes > LIMITS.headerBytes) throw malformed();

  const entries = new Map<string, ZipEntry>();
  let list = await readBytes(path, listStart, listBytes);
  for (let index = 0; index < count; index++) {
    if (list.length < RECORD_BYTES.listing) throw malformed();
    if (list.readUInt16LE(10) !== 0) throw unsupportedModel(path, 'compression', REMEDY);
    const nameEnd = RECORD_BYTES.listing + list.readUInt16LE(28);
    const name = list.subarray(RECORD_BYTES.listing, nameEnd).toString();
    const start = list.readUInt32LE(42);
    const local = await readBytes(path, start, RECORD_BYTES.local);
    const offset = start + RECORD_BYTES.local + local.readUInt16LE(26) + local.readUInt16LE(28);
    entries.set(name.slice(name.indexOf('/') + 1), { offset, size: list.readUInt32LE(24) });
    list = list.subarray(nameEnd + list.readUInt16LE(30) + list.readUInt16LE(32));
  }
  return entries;
}
