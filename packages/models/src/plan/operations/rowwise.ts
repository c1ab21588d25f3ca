// Operations in which a row depends on nothing but itself.
import type { Definition } from '../definition';
import * as field from '../fields';
import { factor, KERNEL_LIMITS, MAX_SIZE, type Activation } from './common';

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

export const norm: Definition<Norm> = {
  fields: {
    kind: field.choice('rms', 'layer'),
    input: field.reads,
    output: field.writes,
    weight: field.optional(field.vector),
    bias: field.optional(field.vector),
    size: field.optional(field.integer(1, MAX_SIZE)),
    epsilon: field.float(1),
    add: field.flag,
  },
  derived: { size: 'int' },
  worksInPlace: true,
  shape(op, plan) {
    const width = plan.width(op.input);
    const size = op.size ?? (op.weight === undefined ? width : plan.vector(op.weight));
    plan.require(width % size === 0, 'does not divide its input');
    if (op.weight !== undefined) plan.vector(op.weight, size);
    if (op.bias !== undefined) plan.vector(op.bias, size);
    return { width, derived: { size } };
  },
};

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
  /** With a limit, the gate is at most `limit`, and the input is kept within `±limit` and then has 1 added. */
  readonly limit?: number;
  /** The buffer to write, which may be either of the others. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

export const gate: Definition<Gate> = {
  fields: {
    input: field.reads,
    gate: field.reads,
    activation: field.activation,
    limit: field.optional(field.float(1e6), 0),
    output: field.writes,
    add: field.flag,
  },
  worksInPlace: true,
  shape(op, plan) {
    const width = plan.width(op.input);
    plan.require([1, width].includes(plan.width(op.gate)), 'has a gate of another width than its input');
    return { width };
  },
};

/** `factor * weight * input`, element by element, and then a soft cap. */
export interface Scale<W = number> {
  /** The operation's name. */
  readonly op: 'scale';
  /** The buffer to read. */
  readonly input: string;
  /** Default: 1. */
  readonly factor?: number;
  /** A vector as wide as the input, or of one element that applies to the whole row. */
  readonly weight?: W;
  /** Says that `weight` has one element for the first `period` positions, one for the next, and so on. */
  readonly period?: number;
  /** With a cap, the result `x` becomes `cap * tanh(x / cap)`. */
  readonly cap?: number;
  /** The buffer to write, which may be the input. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

export const scale: Definition<Scale> = {
  fields: {
    input: field.reads,
    factor,
    weight: field.optional(field.vector),
    period: field.optional(field.integer(1, MAX_SIZE), 0),
    cap: field.optional(field.float(1e6), 0),
    output: field.writes,
    add: field.flag,
  },
  derived: { isPerElement: 'bool' },
  worksInPlace: true,
  shape({ input, weight, period }, plan) {
    const width = plan.width(input);
    const length = weight === undefined ? 1 : plan.vector(weight);
    if (period !== undefined)
      return { width, derived: { isPerElement: false }, limits: { positions: length * period } };
    plan.require([1, width].includes(length), 'has a weight of another width than its input');
    return { width, derived: { isPerElement: length > 1 } };
  },
};

/** Copies buffers end to end. */
export interface Concat {
  /** The operation's name. */
  readonly op: 'concat';
  /** The buffers to read: one or more. */
  readonly inputs: readonly string[];
  /** Says that each input is this many heads, which are joined head by head. Default: 1. */
  readonly heads?: number;
  /** Another buffer, to write. */
  readonly output: string;
}

export const concat: Definition<Concat> = {
  fields: {
    inputs: field.list(field.reads),
    heads: field.optional(field.integer(1, MAX_SIZE), 1),
    output: field.writes,
  },
  shape({ inputs, heads = 1 }, plan) {
    const widths = inputs.map((input) => plan.width(input));
    plan.require(
      widths.every((width) => width % heads === 0),
      'has an input that is not whole heads',
    );
    return { width: widths.reduce((total, width) => total + width) };
  },
};

/** Copies some neighbouring elements of a row, or of each of its heads. */
export interface Narrow {
  /** The operation's name. */
  readonly op: 'narrow';
  /** The buffer to read. */
  readonly input: string;
  /** The first element to copy. */
  readonly first: number;
  /** How many to copy. */
  readonly count: number;
  /** The width of a head. Default: the whole row. */
  readonly headSize?: number;
  /** Another buffer, to write. */
  readonly output: string;
}

export const narrow: Definition<Narrow> = {
  fields: {
    input: field.reads,
    first: field.integer(0, MAX_SIZE),
    count: field.integer(1, MAX_SIZE),
    headSize: field.optional(field.integer(1, MAX_SIZE)),
    output: field.writes,
  },
  derived: { headSize: 'int' },
  shape(op, plan) {
    const width = plan.width(op.input);
    const { first, count, headSize = width } = op;
    plan.require(width % headSize === 0 && first + count <= headSize, 'lies outside its input');
    return { width: (width / headSize) * count, derived: { headSize } };
  },
};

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

export const hadamard: Definition<Hadamard> = {
  fields: {
    input: field.reads,
    output: field.writes,
    size: field.integer(1, KERNEL_LIMITS.hadamardSize),
    signs: field.vector,
    signed: field.choice('before', 'after'),
  },
  worksInPlace: true,
  shape({ input, size, signs }, plan) {
    const width = plan.width(input);
    const isPowerOfTwo = (size & (size - 1)) === 0;
    plan.require(isPowerOfTwo && width % size === 0, 'has a block that is not a power of two that divides its input');
    plan.vector(signs, width);
    return { width };
  },
};

/** The weighted sum of the segments of a row, or their mean. */
export interface Mix {
  /** The operation's name. */
  readonly op: 'mix';
  /** The buffer of segments. */
  readonly input: string;
  /** A buffer with one element for each segment. */
  readonly weights?: string;
  /** In place of `weights`: how many segments to take the mean of. */
  readonly segments?: number;
  /** Another buffer, to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

export const mix: Definition<Mix> = {
  fields: {
    input: field.reads,
    weights: field.optional(field.reads),
    segments: field.optional(field.integer(1, KERNEL_LIMITS.choices), 0),
    output: field.writes,
    add: field.flag,
  },
  shape(op, plan) {
    const width = plan.width(op.input) / (op.weights === undefined ? (op.segments ?? 0) : plan.width(op.weights));
    plan.require(Number.isInteger(width), 'does not have one weight for each segment');
    return { width };
  },
};

/** Writes a row once for each of some weights, times that weight. It is the reverse of a {@link Mix}. */
export interface Spread {
  /** The operation's name. */
  readonly op: 'spread';
  /** The buffer to read. */
  readonly input: string;
  /** A buffer with one element for each segment of the output. */
  readonly weights: string;
  /** What the weights are multiplied by. Default: 1. */
  readonly factor?: number;
  /** Another buffer, to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

export const spread: Definition<Spread> = {
  fields: { input: field.reads, weights: field.reads, factor, output: field.writes, add: field.flag },
  shape: (op, plan) => ({ width: plan.width(op.input) * plan.width(op.weights) }),
};

/**
 * How well each head of a query agrees with the same head of a key, from 0 to 1:
 *
 * ```text
 * d = query . key / sqrt(headSize)
 * output = sigmoid(sign(d) * sqrt(max(|d|, 1e-6)))
 * ```
 */
export interface Affinity {
  /** The operation's name. */
  readonly op: 'affinity';
  /** The buffer of queries. */
  readonly query: string;
  /** The buffer of keys, which is as wide. */
  readonly key: string;
  /** The width of a head. */
  readonly headSize: number;
  /** Another buffer, to write. It has one element for each head. */
  readonly output: string;
}

export const affinity: Definition<Affinity> = {
  fields: { query: field.reads, key: field.reads, headSize: field.integer(1, MAX_SIZE), output: field.writes },
  shape({ query, key, headSize }, plan) {
    const width = plan.width(query);
    plan.require(width % headSize === 0 && plan.width(key) === width, 'has queries and keys of different heads');
    return { width: width / headSize };
  },
};
