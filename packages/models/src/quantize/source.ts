import { unsupportedModel } from '../errors';
import { readBytes } from '../files/read';
import { byteSize, elementCount, type StoredTensor } from '../files/tensor';
import type { FloatFormat } from './encode';
import type { Metadata } from './gguf-writer';

/** A model on its way into a GGUF file. */
export interface Source {
  readonly metadata: Metadata;
  readonly tensors: readonly InputTensor[];
}

export interface InputTensor {
  /** Its name and shape in the new file. */
  readonly name: string;
  readonly shape: readonly number[];
  readonly stored: StoredTensor | Float32Array;
  /** Within each run of `span` elements, which stored element goes at each place. */
  readonly reorder?: { readonly span: number; from(index: number): number };
}

const CHUNK_ELEMENTS = 1 << 20;

export function floatFormatOf({ stored }: InputTensor): FloatFormat {
  if (stored instanceof Float32Array) return 'f32';
  const { type, name, path } = stored;
  if (type === 'f32' || type === 'f16' || type === 'bf16') return type;
  const feature = `the type ${type.toUpperCase()} for ${name} in a model to be quantised`;
  throw unsupportedModel(path, feature, 'start from its F32, F16 or BF16 weights');
}

/** The tensor's elements in their new order, as bytes of its own format, in chunks of whole rows. */
export async function* readChunks(tensor: InputTensor): AsyncIterable<Uint8Array> {
  const { stored, shape, reorder } = tensor;
  if (stored instanceof Float32Array) {
    yield new Uint8Array(stored.buffer);
    return;
  }
  const size = byteSize(floatFormatOf(tensor), 1);
  const [span, elements] = [reorder?.span ?? shape.at(-1) ?? 1, elementCount(shape)];
  const step = Math.ceil(CHUNK_ELEMENTS / span) * span;
  for (let first = 0; first < elements; first += step) {
    const bytes = await readBytes(stored.path, stored.offset + first * size, Math.min(step, elements - first) * size);
    if (!reorder) yield bytes;
    else {
      const from = new (size === 2 ? Uint16Array : Uint32Array)(new Uint8Array(bytes).buffer);
      yield new Uint8Array(from.map((_, index) => from[index - (index % span) + reorder.from(index % span)]).buffer);
    }
  }
}
