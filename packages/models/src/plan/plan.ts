import type { Tensor } from '../files/checkpoint';
import { byteSize, type WeightFormat } from '../files/tensor';

/** A model as a backend sees it: coarse operations over named buffers, each of which has one row for each token. */
export interface Plan {
  /** Operations name these by index. */
  readonly weights: readonly Weight[];
  /** The width of each buffer. */
  readonly buffers: Readonly<Record<string, number>>;
  /** Each table has the angle, for one position, of each pair that is rotated. */
  readonly ropeTables: readonly (readonly number[])[];
  /** The ways to run the plan. `main` gives the logits. */
  readonly entries: Readonly<Record<string, Entry>>;
}

/** A tensor for a backend to load. */
export interface Weight extends Tensor {
  /** Matrices are multiplied or looked up in; vectors are applied element by element. */
  readonly kind: 'matrix' | 'vector';
  /** A format to convert it to while it loads. */
  readonly loadAs?: WeightFormat;
}

/** One way to run a plan. */
export interface Entry {
  /** What to do, in order. */
  readonly operations: readonly Operation[];
  /** The buffer that holds the result. It is written after the last attention. */
  readonly output: string;
}

/** A step of a plan. `W` stands for a weight: its index in a plan, and its tensor in an architecture. */
export type Operation<W = number> = Embed<W> | Norm<W> | Matmul<W> | Rope | Attention;

/** Looks up one row of a table for each token. */
export interface Embed<W = number> {
  /** The operation's name. */
  readonly op: 'embed';
  /** The matrix to look in. */
  readonly table: W;
  /** What chooses the row. */
  readonly by: 'token' | 'position';
  /** The buffer to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

/** Normalises a row, or each head of it when the weight is one head long. */
export interface Norm<W = number> {
  /** The operation's name. */
  readonly op: 'norm';
  /** `'layer'` subtracts the mean first. */
  readonly kind: 'rms' | 'layer';
  /** The buffer to read. */
  readonly input: string;
  /** The buffer to write, which may be the input. */
  readonly output: string;
  /** A vector to multiply by. */
  readonly weight: W;
  /** A vector to add. */
  readonly bias?: W;
  /** Added to the mean square. */
  readonly epsilon: number;
}

/** Multiplies one input by one or more matrices. */
export interface Matmul<W = number> {
  /** The operation's name. */
  readonly op: 'matmul';
  /** The buffer to read. */
  readonly input: string;
  /** What to make of it. */
  readonly products: readonly Product<W>[];
}

/** `activation(weight x + bias)`, or with a gate, `activation(gate x) * (weight x + bias)`. */
export interface Product<W = number> {
  /** A matrix. */
  readonly weight: W;
  /** A vector. */
  readonly bias?: W;
  /** A matrix of the same shape as `weight`. */
  readonly gate?: W;
  /** `'gelu'` is the tanh form. */
  readonly activation?: 'silu' | 'gelu';
  /** The buffer to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

/** Rotates pairs of each head, in place, by angles that grow with the position. */
export interface Rope {
  /** The operation's name. */
  readonly op: 'rope';
  /** The buffer to rotate. */
  readonly buffer: string;
  /** An index into the plan's `ropeTables`. */
  readonly table: number;
  /** The width of a head. */
  readonly headSize: number;
  /** Whether pair i of n is elements i and n + i, or 2i and 2i + 1. */
  readonly pairs: 'halves' | 'adjacent';
}

/** Causal attention, with a cache of its own. Neighbouring query heads share a key head when there are more of them. */
export interface Attention {
  /** The operation's name. */
  readonly op: 'attention';
  /** The buffer of queries. */
  readonly query: string;
  /** The buffer of keys. */
  readonly key: string;
  /** The buffer of values. */
  readonly value: string;
  /** The buffer to write. */
  readonly output: string;
  /** The width of a head. */
  readonly headSize: number;
  /** What scores are multiplied by. */
  readonly scale: number;
}

/** The size of a weight in the format that it is loaded in. */
export function weightBytes({ format, loadAs, rows, columns }: Weight): number {
  return byteSize(loadAs ?? format, rows * columns);
}
