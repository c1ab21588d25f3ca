import { invalidModel, unsupportedModel } from '../errors';

/** A way of storing weights that the backends have kernels for. */
export type WeightFormat = 'f32' | 'f16' | 'bf16' | 'q8_0' | 'q4_0' | 'q4_1' | 'q6_k';

const BLOCKS: Record<WeightFormat, { inputs: number; bytes: number }> = {
  f32: { inputs: 1, bytes: 4 },
  f16: { inputs: 1, bytes: 2 },
  bf16: { inputs: 1, bytes: 2 },
  q8_0: { inputs: 32, bytes: 34 },
  q4_0: { inputs: 32, bytes: 18 },
  q4_1: { inputs: 32, bytes: 20 },
  q6_k: { inputs: 256, bytes: 210 },
};

/** A tensor as a header describes it. Its type may be one that we cannot run, which matters only if it is used. */
export interface StoredTensor {
  readonly name: string;
  readonly path: string;
  readonly offset: number;
  readonly type: string;
  /** Outermost first. */
  readonly shape: readonly number[];
}

function isWeightFormat(type: string): type is WeightFormat {
  return Object.hasOwn(BLOCKS, type);
}

export function formatOf({ type, name, path }: StoredTensor): WeightFormat {
  if (isWeightFormat(type)) return type;
  const supported = Object.keys(BLOCKS).join(', ').toUpperCase();
  throw unsupportedModel(
    path,
    `the type ${type.toUpperCase()} for ${name}`,
    `use a file whose types are among ${supported}`,
  );
}

export function fitsFormat(format: WeightFormat, columns: number): boolean {
  return columns % BLOCKS[format].inputs === 0;
}

export function byteSize(format: WeightFormat, elements: number): number {
  return (elements / BLOCKS[format].inputs) * BLOCKS[format].bytes;
}

/** The tensor's size, if its type is one that we know. Throws unless it ends inside its file. */
export function checkedSize({ name, path, offset, type, shape }: StoredTensor, fileSize: number): number | undefined {
  if (!isWeightFormat(type)) return undefined;
  if (!fitsFormat(type, shape.at(-1) ?? 1)) throw invalidModel(path, `has rows in ${name} that are not whole blocks`);
  const size = byteSize(
    type,
    shape.reduce((product, length) => product * length, 1),
  );
  if (offset + size <= fileSize) return size;
  throw invalidModel(path, `is truncated (${name} ends at byte ${offset + size}, and the file has ${fileSize})`);
}
