import { invalidModel, unsupportedModel } from '../errors';

/** A way of storing weights that the backends have kernels for. */
// prettier-ignore
export type WeightFormat =
  | 'f32' | 'f16' | 'bf16' | 'q4_0' | 'q4_1' | 'q5_0' | 'q5_1' | 'q8_0' | 'q2_k' | 'q3_k' | 'q4_k' | 'q5_k' | 'q6_k'
  | 'iq4_nl' | 'iq4_xs' | 'tq1_0' | 'tq2_0' | 'mxfp4' | 'q1_0' | 'q2_0' | 'pq2_0' | 'ptq1_0'
  | 'iq3_s' | 'iq3_xxs' | 'iq2_s' | 'iq2_xs' | 'iq2_xxs' | 'iq1_m' | 'iq1_s' | 'nvfp4';

/** A way in which a file may have weights. FP8 is converted as it loads, and `e2m1` is MXFP4 without its scales. */
export type StoredFormat = WeightFormat | 'f8_e4m3' | 'e2m1';

const BLOCKS: Record<StoredFormat, { inputs: number; bytes: number }> = {
  f32: { inputs: 1, bytes: 4 },
  f16: { inputs: 1, bytes: 2 },
  bf16: { inputs: 1, bytes: 2 },
  q4_0: { inputs: 32, bytes: 18 },
  q4_1: { inputs: 32, bytes: 20 },
  q5_0: { inputs: 32, bytes: 22 },
  q5_1: { inputs: 32, bytes: 24 },
  q8_0: { inputs: 32, bytes: 34 },
  q2_k: { inputs: 256, bytes: 84 },
  q3_k: { inputs: 256, bytes: 110 },
  q4_k: { inputs: 256, bytes: 144 },
  q5_k: { inputs: 256, bytes: 176 },
  q6_k: { inputs: 256, bytes: 210 },
  iq4_nl: { inputs: 32, bytes: 18 },
  iq4_xs: { inputs: 256, bytes: 136 },
  tq1_0: { inputs: 256, bytes: 54 },
  tq2_0: { inputs: 256, bytes: 66 },
  mxfp4: { inputs: 32, bytes: 17 },
  q1_0: { inputs: 128, bytes: 18 },
  q2_0: { inputs: 64, bytes: 18 },
  pq2_0: { inputs: 128, bytes: 34 },
  ptq1_0: { inputs: 128, bytes: 28 },
  iq3_s: { inputs: 256, bytes: 110 },
  iq3_xxs: { inputs: 256, bytes: 98 },
  iq2_s: { inputs: 256, bytes: 82 },
  iq2_xs: { inputs: 256, bytes: 74 },
  iq2_xxs: { inputs: 256, bytes: 66 },
  iq1_m: { inputs: 256, bytes: 56 },
  iq1_s: { inputs: 256, bytes: 50 },
  nvfp4: { inputs: 64, bytes: 36 },
  f8_e4m3: { inputs: 1, bytes: 1 },
  e2m1: { inputs: 32, bytes: 16 },
};

/** Scales that a file keeps apart from their matrix: one for each block of its rows and columns, row by row. */
export interface BlockScales {
  /** The file. */
  readonly path: string;
  /** The byte at which they start. */
  readonly offset: number;
  /** A format of floats, or `e8m0` for powers of two. */
  readonly format: string;
  /** The height of a block. */
  readonly blockRows: number;
  /** The width of a block. */
  readonly blockColumns: number;
  /** The byte at which the whole matrix starts, of which a weight may be only a part. */
  readonly matrixOffset: number;
  /** The width of the whole matrix. */
  readonly matrixColumns: number;
}

/** A tensor as a header describes it. Its type may be one that we cannot run, which matters only if it is used. */
export interface StoredTensor {
  readonly name: string;
  readonly path: string;
  readonly offset: number;
  readonly type: string;
  /** Outermost first. */
  readonly shape: readonly number[];
  readonly scales?: BlockScales;
}

export function isStoredFormat(type: string): type is StoredFormat {
  return Object.hasOwn(BLOCKS, type);
}

/** What to tell the user of a file with another type. */
export const KNOWN_TYPES = `use a file whose types are among ${Object.keys(BLOCKS).join(', ').toUpperCase()}`;

export function formatOf({ type, name, path }: StoredTensor): StoredFormat {
  if (isStoredFormat(type)) return type;
  throw unsupportedModel(path, `the type ${type.toUpperCase()} for ${name}`, KNOWN_TYPES);
}

export function fitsFormat(format: StoredFormat, columns: number): boolean {
  return columns % BLOCKS[format].inputs === 0;
}

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((product, length) => product * length, 1);
}

export function byteSize(format: StoredFormat, elements: number): number {
  return (elements / BLOCKS[format].inputs) * BLOCKS[format].bytes;
}

/**
 * The size of each of a file's tensors, if its type is one that we know. Throws unless they fit in the file side by
 * side, so that a small file cannot ask for much memory.
 */
export function checkSizes(tensors: readonly StoredTensor[], fileSize: number): (number | undefined)[] {
  let total = 0;
  return tensors.map(({ name, path, offset, type, shape }) => {
    if (!isStoredFormat(type)) return undefined;
    if (!fitsFormat(type, shape.at(-1) ?? 1)) throw invalidModel(path, `has rows in ${name} that are not whole blocks`);
    const size = byteSize(type, elementCount(shape));
    if (!(offset + size <= fileSize))
      throw invalidModel(path, `is truncated (${name} ends at byte ${offset + size}, and the file has ${fileSize})`);
    if ((total += size) > fileSize) throw invalidModel(path, 'has tensors that overlap');
    return size;
  });
}
