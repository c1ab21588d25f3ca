import type { Tensor } from '../files/checkpoint';
import { byteSize, type WeightFormat } from '../files/tensor';

/** A model as a backend sees it: coarse operations over named buffers, each of which has one row for each token. */
export interface Plan {
  /** Operations name these by index. */
  readonly weights: readonly Weight[];
  /** The width of each buffer. */
  readonly buffers: Readonly<Record<string, number>>;
  /**
   * Each table has the angle, for one position, of each pair that is rotated. It is multiplied by the position in
   * float32, or in float64 in a plan without attention, whose positions have no limit.
   */
  readonly ropeTables: readonly (readonly number[])[];
  /** The ways to run the plan. `main` gives the logits, and `mtp`, if it is there, a draft's. */
  readonly entries: Readonly<Record<string, Entry>>;
}

/** A tensor as an architecture gives it to an operation: as it lies in its file, or gathered and changed on the way. */
export interface WeightSource extends Tensor {
  /**
   * Where its equal parts start, in place of `path` and `offset`. A part of a matrix is some whole rows, stored as a
   * matrix of their own with its `format` and `columnStride`. A part of a vector is some elements.
   */
  readonly parts?: readonly Pick<Tensor, 'path' | 'offset'>[];
  /** For a vector: what is made of each element `x` while it loads, `x + 1` or `-exp(x)`. */
  readonly transform?: 'plusOne' | 'minusExp';
  /** Bytes to read as if they were its file. */
  readonly contents?: Uint8Array;
}

/** A tensor for a backend to load. */
export interface Weight extends WeightSource {
  /** Matrices are multiplied or looked up in; vectors are applied element by element. */
  readonly kind: 'matrix' | 'vector';
  /** A format to convert it to while it loads. */
  readonly loadAs?: WeightFormat;
}

/** One way to run a plan. */
export interface Entry {
  /** What to do, in order. */
  readonly operations: readonly Operation[];
  /** The buffer that holds the result. It is written after the last operation that keeps anything. */
  readonly output: string;
}

/** A step of a plan. `W` stands for a weight: its index in a plan, and its tensor in an architecture. */
export type Operation<W = number> =
  | Embed<W>
  | Norm<W>
  | Matmul<W>
  | Rope
  | Attention
  | Gate
  | Concat
  | Hadamard<W>
  | Route
  | Mix
  | Convolve<W>
  | Delta<W>
  | Hebbian<W>
  | Delay;

/** A function of each element. `'gelu'` is the tanh form. */
export type Activation = 'silu' | 'gelu' | 'relu' | 'sigmoid';

/** Looks up one row of a table for each token. */
export interface Embed<W = number> {
  /** The operation's name. */
  readonly op: 'embed';
  /** The matrix to look in. */
  readonly table: W;
  /** What chooses the row. */
  readonly by: 'token' | 'position';
  /** What the row is multiplied by. Default: 1. */
  readonly scale?: number;
  /** The buffer to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

/** Normalises a row, or each head of it when the weight, or `size`, is one head long. */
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
  readonly weight?: W;
  /** The elements that are normalised together, when there is no weight. Default: the whole row. */
  readonly size?: number;
  /** A vector to add. */
  readonly bias?: W;
  /** Added to the mean square. */
  readonly epsilon: number;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

/** Multiplies one input by one or more matrices. */
export interface Matmul<W = number> {
  /** The operation's name. */
  readonly op: 'matmul';
  /** The buffer to read. */
  readonly input: string;
  /** What to make of it. */
  readonly products: readonly Product<W>[];
  /**
   * Says that each matrix is this many equal slabs of rows, such as experts or heads. An output is then a run of
   * segments, each the product with one slab. The input is one segment that all share, or one for each. No product
   * may have a bias.
   */
  readonly slabs?: number;
  /** The buffer in which a {@link Route} chose the slab of each segment. Default: every slab, in order. */
  readonly choices?: string;
}

/** `activation(weight x + bias)`, or with a gate, `activation(gate x) * (weight x + bias)`. */
export interface Product<W = number> {
  /** A matrix. */
  readonly weight: W;
  /** A vector. */
  readonly bias?: W;
  /** A matrix of the same shape as `weight`. */
  readonly gate?: W;
  /** Default: none. */
  readonly activation?: Activation;
  /** The buffer to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

/** Rotates pairs of each head, in place, by angles that grow with the position. A short table leaves the rest. */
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
  /** What the rotated elements are multiplied by. Default: 1. */
  readonly scale?: number;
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
  /** How many positions a row sees, its own included. Default: all. */
  readonly window?: number;
  /** Operations of different entries that give the same name have the same cache. */
  readonly cache?: string;
  /** Whether it only stores the keys and values, and writes no output. */
  readonly storeOnly?: boolean;
}

/** `activation(gate) * input`, element by element. */
export interface Gate {
  /** The operation's name. */
  readonly op: 'gate';
  /** The buffer to read. */
  readonly input: string;
  /** A buffer as wide as the input, or of one element that applies to the whole row. */
  readonly gate: string;
  /** Default: none. */
  readonly activation?: Activation;
  /** The buffer to write, which may be either of the others. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

/** Copies buffers end to end. */
export interface Concat {
  /** The operation's name. */
  readonly op: 'concat';
  /** The buffers to read: one or more. */
  readonly inputs: readonly string[];
  /** Another buffer, to write. */
  readonly output: string;
}

/** Multiplies each block of a row by `H`, Sylvester's Hadamard matrix over the square root of its size. */
export interface Hadamard<W = number> {
  /** The operation's name. */
  readonly op: 'hadamard';
  /** The buffer to read. */
  readonly input: string;
  /** The buffer to write, which may be the input. */
  readonly output: string;
  /** The width of a block: a power of two, up to 8192. */
  readonly size: number;
  /** A vector as wide as the row. */
  readonly signs: W;
  /** `'before'` gives `H (signs * x)`, and `'after'` gives `signs * (H x)`. */
  readonly signed: 'before' | 'after';
}

/** Chooses the experts with the highest scores, best first and the lower on a tie, and weighs them by a softmax. */
export interface Route {
  /** The operation's name. */
  readonly op: 'route';
  /** The buffer of scores, one for each expert. */
  readonly input: string;
  /** How many to choose, up to 64. */
  readonly count: number;
  /** Whether the softmax is over the chosen experts, so that their weights sum to 1, or over all. */
  readonly over: 'chosen' | 'all';
  /** The buffer to write their numbers in, for {@link Matmul.choices}. */
  readonly choices: string;
  /** The buffer to write their weights in, for {@link Mix.weights}. */
  readonly output: string;
}

/** The weighted sum of the segments of a row. */
export interface Mix {
  /** The operation's name. */
  readonly op: 'mix';
  /** The buffer of segments. */
  readonly input: string;
  /** A buffer with one element for each segment. */
  readonly weights: string;
  /** Another buffer, to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

/** Convolves each channel with its own values in the rows before, which are zero before position 0. */
export interface Convolve<W = number> {
  /** The operation's name. */
  readonly op: 'convolve';
  /** The buffer to read. */
  readonly input: string;
  /** For each channel, up to 8 taps, the oldest row's first. It may be a matrix with a row for each channel. */
  readonly taps: W;
  /** Default: none. */
  readonly activation?: Activation;
  /** Another buffer, to write. */
  readonly output: string;
}

/**
 * The gated delta rule. Each value head has a state `S` of `keySize` rows, which starts at zero. With `q` and `k`
 * scaled to unit length:
 *
 * ```text
 * S = exp(rate * softplus(alpha + bias)) * S
 * S = S + outer(k, sigmoid(beta) * (v - k S))
 * output = q S / sqrt(keySize)
 * ```
 */
export interface Delta<W = number> {
  /** The operation's name. */
  readonly op: 'delta';
  /** A buffer of the query heads, then as many key heads, then the value heads. */
  readonly input: string;
  /** A buffer with one element for each value head. */
  readonly alpha: string;
  /** A buffer with one element for each value head. */
  readonly beta: string;
  /** A vector with one negative element for each value head. */
  readonly rate: W;
  /** A vector with one element for each value head. */
  readonly bias: W;
  /** How many key heads there are. */
  readonly keyHeads: number;
  /** The width of a query or key head, up to 256. */
  readonly keySize: number;
  /** Which value heads share a key head: neighbours, or those that are `keyHeads` apart. */
  readonly sharing: 'grouped' | 'tiled';
  /** Added to the sum of the squares of a query or a key. */
  readonly epsilon: number;
  /** Another buffer, to write. It is as wide as the value heads. */
  readonly output: string;
}

/**
 * Linear attention whose keys are its queries. Each head has a state `S`, which starts at zero:
 *
 * ```text
 * output = key S
 * S = decay * (S + outer(key, value))
 * ```
 */
export interface Hebbian<W = number> {
  /** The operation's name. */
  readonly op: 'hebbian';
  /** A buffer with one key for each head. */
  readonly key: string;
  /** A buffer with one value, which the heads share. */
  readonly value: string;
  /** A vector with one element for each head. */
  readonly decay: W;
  /** Another buffer, to write. It has a value's width for each head. */
  readonly output: string;
}

/**
 * Gives each row the input of the row before, and zeros to position 0. All of a plan's delays have the same state, so
 * an entry of one row can read it early, with no input, and write it late, with no output.
 */
export interface Delay {
  /** The operation's name. */
  readonly op: 'delay';
  /** The buffer to read. */
  readonly input?: string;
  /** Another buffer, to write. */
  readonly output?: string;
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

/** The bytes of the matrices that `main` multiplies one row by. Of experts, only the chosen count. */
export function stepBytes({ weights, buffers, entries }: Plan): number {
  let bytes = 0;
  for (const operation of entries.main.operations) {
    if (operation.op !== 'matmul') continue;
    const { products, slabs = 1, choices } = operation;
    for (const index of products.flatMap(({ weight, gate }) => [weight, gate ?? []].flat())) {
      bytes += (weightBytes(weights[index]) / slabs) * (choices === undefined ? slabs : buffers[choices]);
    }
  }
  return bytes;
}
