import { readFileSync } from 'node:fs';
import { GGML_TYPES, readGguf } from '../../packages/models/src/files/gguf';
import { byteSize, elementCount, type WeightFormat } from '../../packages/models/src/files/tensor';
import { fixture } from './sources';

const typeId = (type: string) => Number(Object.entries(GGML_TYPES).find(([, name]) => name === type)?.[0]);

export interface GgufTensor {
  name: string;
  type: WeightFormat | 'f8_e4m3' | 'q8_k';
  shape: readonly number[];
  bytes: Buffer;
}

export interface Gguf {
  metadata: Record<string, unknown>;
  tensors: GgufTensor[];
}

const u32 = (value: number) => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value: number) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const text = (value: string) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
const padded = (bytes: Buffer) => Buffer.concat([bytes], Math.ceil(bytes.length / 32) * 32);

function typed(value: unknown): [number, Buffer] {
  if (typeof value === 'string') return [8, text(value)];
  if (typeof value === 'boolean') return [7, Buffer.of(Number(value))];
  if (value instanceof Float32Array) return [9, Buffer.concat([u32(6), u64(value.length), Buffer.from(value.buffer)])];
  // The reader gives an integer that a number would round as its digits.
  if (
    Array.isArray(value) &&
    value.some((item) => /^\d{16,19}$/.test(item)) &&
    value.every((item) => /^\d+$/.test(item))
  )
    return [9, Buffer.concat([u32(10), u64(value.length), ...value.map(u64)])];
  if (Array.isArray(value))
    return [9, Buffer.concat([u32(typed(value[0])[0]), u64(value.length), ...value.map((item) => typed(item)[1])])];
  const number = typeof value === 'number' ? value : NaN;
  if (!Number.isSafeInteger(number)) return [6, Buffer.from(Float32Array.of(number).buffer)];
  return number === number >>> 0 ? [4, u32(number)] : [11, u64(number)];
}

export function encodeGguf({ metadata, tensors }: Gguf, version = 3) {
  const entries = Object.entries(metadata).filter(([, value]) => value !== undefined);
  const header: Buffer[] = [Buffer.from('GGUF'), u32(version), u64(tensors.length), u64(entries.length)];
  for (const [key, value] of entries) header.push(text(key), u32(typed(value)[0]), typed(value)[1]);
  let offset = 0;
  for (const { name, type, shape, bytes } of tensors) {
    header.push(text(name), u32(shape.length), ...shape.toReversed().map(u64), u32(typeId(type)), u64(offset));
    offset += padded(bytes).length;
  }
  return Buffer.concat([Buffer.concat(header), ...tensors.map(({ bytes }) => bytes)].map(padded));
}

/** A file's parts by name, laid out as llama-gguf-split lays them out. */
export function splitGguf(
  { metadata, tensors }: Gguf,
  stem: string,
  count: number,
  edit: (part: Gguf, index: number) => Gguf = (part) => part,
) {
  const size = Math.ceil(tensors.length / count);
  const parts = Array.from({ length: count }, (_, index) => {
    const place = { 'split.no': index, 'split.count': count, 'split.tensors.count': tensors.length };
    const part = {
      metadata: { ...(index === 0 && metadata), ...place },
      tensors: tensors.slice(index * size, (index + 1) * size),
    };
    return [`${stem}-0000${index + 1}-of-0000${count}.gguf`, encodeGguf(edit(part, index))] as const;
  });
  return Object.fromEntries(parts);
}

/** A tiny model's GGUF file, in a form that can be changed and encoded again. */
export const tinyGguf = (architecture: string) => ggufAt(fixture(`tiny/${architecture}.gguf`));

export async function ggufAt(path: string): Promise<Gguf> {
  const [{ metadata, tensors }, file] = [await readGguf(path), readFileSync(path)];
  return {
    metadata: { ...metadata.values },
    tensors: tensors.map(({ name, type, shape, offset }) => {
      const size = byteSize(type as WeightFormat, elementCount(shape));
      return { name, type: type as WeightFormat, shape, bytes: file.subarray(offset, offset + size) };
    }),
  };
}
