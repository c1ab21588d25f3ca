import { GGML_TYPES } from '../files/gguf';
import { byteSize, elementCount, type WeightFormat } from '../files/tensor';

/** Each value from its type on, as {@link GgufFile.encoded} has them. */
export type Metadata = Map<string, Buffer>;

export interface OutputTensor {
  readonly name: string;
  readonly format: WeightFormat;
  /** Outermost first. */
  readonly shape: readonly number[];
  chunks(): AsyncIterable<Uint8Array>;
}

const ALIGNMENT = 32;

const u32 = (value: number): Buffer => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value: number): Buffer => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const f32 = (value: number): Buffer => Buffer.from(Float32Array.of(value).buffer);
const text = (value: string): Buffer => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
const padding = (length: number): Buffer => Buffer.alloc((ALIGNMENT - (length % ALIGNMENT)) % ALIGNMENT);

const one =
  <T>(type: number, encode: (value: T) => Buffer) =>
  (value: T): Buffer =>
    Buffer.concat([u32(type), encode(value)]);
const list =
  <T>(type: number, encode: (value: T) => Buffer) =>
  (values: readonly T[]): Buffer =>
    Buffer.concat([u32(9), u32(type), u64(values.length), ...values.map(encode)]);

/** llama.cpp takes each key in one type only. */
export const typed = {
  count: one(4, u32),
  integer: one(5, u32),
  float: one(6, f32),
  flag: one(7, (value: boolean) => Buffer.of(Number(value))),
  text: one(8, text),
  integers: list(5, u32),
  floats: list(6, f32),
  texts: list(8, text),
};

/** The bytes of a GGUF file of version 3, a chunk at a time. */
export async function* ggufChunks(metadata: Metadata, tensors: readonly OutputTensor[]): AsyncIterable<Uint8Array> {
  const sizeOf = ({ format, shape }: OutputTensor): number => byteSize(format, elementCount(shape));
  const entries = [...metadata].filter(([key]) => key !== 'general.alignment');
  const parts = [Buffer.from('GGUF'), u32(3), u64(tensors.length), u64(entries.length)] as Buffer[];
  for (const [key, value] of entries) parts.push(text(key), value);
  let offset = 0;
  for (const tensor of tensors) {
    const { name, shape, format } = tensor;
    const type = Number(Object.entries(GGML_TYPES).find(([, known]) => known === format)?.[0]);
    parts.push(text(name), u32(shape.length), ...shape.toReversed().map(u64), u32(type), u64(offset));
    offset += sizeOf(tensor) + padding(sizeOf(tensor)).length;
  }
  const header = Buffer.concat(parts);
  yield* [header, padding(header.length)];
  for (const tensor of tensors) {
    yield* tensor.chunks();
    yield padding(sizeOf(tensor));
  }
}
