import type { Tensor } from '../files/checkpoint';
import { byteSize, type WeightFormat } from '../files/tensor';

/** A tensor as an architecture gives it to an operation: as it lies in its file, or gathered and changed on the way. */
export interface WeightSource extends Tensor {
  /**
   * Where its equal parts start, in place of `path` and `offset`. A part of a matrix is some whole rows, stored as a
   * matrix of their own with its `format` and `columnStride`. A part of a vector is some elements.
   */
  readonly parts?: readonly Pick<Tensor, 'path' | 'offset' | 'scales'>[];
  /** For a vector: what is made of each element `x` while it loads, `x + 1` or `-exp(x)`. */
  readonly transform?: 'plusOne' | 'minusExp';
  /** Bytes to read as if they were its file. */
  readonly contents?: Uint8Array;
}

/** A tensor for a backend to load. */
export interface Weight extends WeightSource {
  /** Matrices are multiplied or looked up in, vectors are applied element by element, and tables stay with the host. */
  readonly kind: 'matrix' | 'vector' | 'table';
  /** A format to convert it to while it loads. */
  readonly loadAs?: WeightFormat;
  /** For a matrix of a checked plan: how many equal slabs of rows its operations take it as. */
  readonly slabs?: number;
}

/** A vector that an architecture has computed, or has found among a model's settings. */
export function vectorOf(name: string, values: ArrayLike<number>): WeightSource {
  const contents = new Uint8Array(Float32Array.from(values).buffer);
  return { name, path: '', offset: 0, format: 'f32', rows: 1, columns: values.length, contents };
}

/**
 * The size of a weight in the format that it is loaded in.
 *
 * @internal
 */
export function weightBytes({ format, loadAs, rows, columns }: Weight): number {
  return byteSize(loadAs ?? format, rows * columns);
}

/**
 * The sum of {@link weightBytes}.
 *
 * @internal
 */
export function totalWeightBytes(weights: readonly Weight[]): number {
  return weights.reduce((total, weight) => total + weightBytes(weight), 0);
}
