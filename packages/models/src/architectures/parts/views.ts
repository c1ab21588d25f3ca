// Other arrangements of the numbers of a tensor. Nothing is copied: a backend gathers them as it loads.
import { unsupportedModel } from '../../errors';
import type { Tensor } from '../../files/checkpoint';
import { byteSize, fitsFormat } from '../../files/tensor';
import type { WeightSource } from '../../plan/weights';

/** The tensors of `weight x + bias`. */
export interface Linear {
  /** A matrix. */
  readonly weight: Tensor;
  /** A vector. */
  readonly bias: Tensor;
}

/** Some neighbouring rows of a matrix. */
export function someRows(matrix: Tensor, first: number, rows: number): Tensor {
  return { ...matrix, rows, offset: matrix.offset + byteSize(matrix.format, first * matrix.columns) };
}

/** Some neighbouring outputs of a matrix and of its bias. The matrix may be one that {@link transposed} gave. */
export function someOutputs({ weight, bias }: Linear, first: number, count: number): Linear {
  const skipped = weight.columnStride ? first : first * weight.columns;
  return {
    weight: { ...weight, rows: count, offset: weight.offset + byteSize(weight.format, skipped) },
    bias: { ...bias, columns: count, offset: bias.offset + byteSize(bias.format, first) },
  };
}

/** Cuts a matrix into runs of `length` rows, or a vector into runs of elements, and joins those that `order` lists. */
export function gather(tensor: Tensor, length: number, order: readonly number[]): WeightSource {
  const { path, offset, format, rows, columns, scales } = tensor;
  const isVector = rows === 1;
  const bytes = byteSize(format, isVector ? length : length * columns);
  const parts = order.map((run) => ({ path, offset: offset + run * bytes, scales }));
  const total = length * order.length;
  return isVector ? { ...tensor, columns: total, parts } : { ...tensor, rows: total, parts };
}

/** The two matrices of one in which they take turns, `length` rows at a time. */
export function unzip(matrix: Tensor, length: number): WeightSource[] {
  const runs = (first: number): number[] =>
    Array.from({ length: matrix.rows / length / 2 }, (_, pair) => 2 * pair + first);
  return [gather(matrix, length, runs(0)), gather(matrix, length, runs(1))];
}

/**
 * Of a matrix whose heads each have several parts, of `sizes` rows, the first wanted part of every head, then the
 * second, and so on.
 */
export function partsOfHeads(matrix: Tensor, sizes: readonly number[], wanted: readonly number[]): WeightSource {
  const run = sizes.reduce(commonDivisor);
  const runsBefore = (part: number): number => sizes.slice(0, part).reduce((total, size) => total + size / run, 0);
  const perHead = runsBefore(sizes.length);
  const order: number[] = [];
  for (const part of wanted) {
    for (let first = runsBefore(part); first < matrix.rows / run; first += perHead)
      for (let index = 0; index < sizes[part] / run; index++) order.push(first + index);
  }
  return gather(matrix, run, order);
}

export function commonDivisor(a: number, b: number): number {
  return b === 0 ? a : commonDivisor(b, a % b);
}

/** Matrices of one shape, one below the other. */
export function stack(matrices: readonly Tensor[]): WeightSource {
  const [first] = matrices;
  const odd = matrices.find(({ format }) => format !== first.format);
  if (odd) throw unsupportedModel(odd.path, `different types for ${first.name} and ${odd.name}`, 'give them the same');
  return {
    ...first,
    rows: first.rows * matrices.length,
    parts: matrices.map(({ path, offset, scales }) => ({ path, offset, scales })),
  };
}

/** A matrix that is stored with a row for each input, or `count` such matrices, one below the other. */
export function transposed(stored: Tensor, count = 1): WeightSource {
  if (!fitsFormat(stored.format, 1))
    throw unsupportedModel(stored.path, `a quantised ${stored.name}`, 'store it as floats, and quantize as it loads');
  const inputs = stored.rows / count;
  const matrices = Array.from({ length: count }, (_, index) => ({
    ...someRows(stored, index * inputs, inputs),
    rows: stored.columns,
    columns: inputs,
    columnStride: stored.columns,
  }));
  return count === 1 ? matrices[0] : stack(matrices);
}
