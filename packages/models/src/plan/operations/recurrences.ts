// Operations that keep a state of fixed size.
import type { Definition } from '../definition';
import * as field from '../fields';
import { inWholeVectors, KERNEL_LIMITS, MAX_SIZE, type Activation } from './common';

/** Convolves each channel with its own values in the rows before, which are zero before position 0. */
export interface Convolve<W = number> {
  /** The operation's name. */
  readonly op: 'convolve';
  /** The buffer to read. */
  readonly input: string;
  /** For each channel, up to 8 taps, the oldest row's first. It may be a matrix with a row for each channel. */
  readonly taps: W;
  /** How many rows apart the taps are. Default: 1. */
  readonly dilation?: number;
  /** A vector to add before the activation. */
  readonly bias?: W;
  /** Default: none. */
  readonly activation?: Activation;
  /** Another buffer, to write. */
  readonly output: string;
}

export const convolve: Definition<Convolve> = {
  fields: {
    input: field.reads,
    taps: field.vector,
    dilation: field.optional(field.integer(1, KERNEL_LIMITS.taps), 1),
    bias: field.optional(field.vector),
    activation: field.activation,
    output: field.writes,
  },
  derived: { tapCount: 'int' },
  keeps: 'state',
  shape(op, plan) {
    const width = plan.width(op.input);
    const tapCount = plan.vector(op.taps) / width;
    const most = KERNEL_LIMITS.taps;
    plan.require(Number.isInteger(tapCount) && tapCount <= most, `does not have 1 to ${most} taps for each channel`);
    if (op.bias !== undefined) plan.vector(op.bias, width);
    // Its memory is the input rows that the taps reach back to, oldest first, which the journal simply continues.
    const memory = (tapCount - 1) * (op.dilation ?? 1) * width;
    return { width, derived: { tapCount }, kept: { shape: { memory, journalRow: width } } };
  },
};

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

export const delta: Definition<Delta> = {
  fields: {
    input: field.reads,
    alpha: field.reads,
    beta: field.reads,
    rate: field.vector,
    bias: field.vector,
    keyHeads: field.integer(1, 1 << 16),
    keySize: field.integer(1, KERNEL_LIMITS.keySize),
    sharing: field.choice('grouped', 'tiled'),
    epsilon: field.float(1),
    output: field.writes,
  },
  derived: { valueHeads: 'int', valueSize: 'int' },
  keeps: 'state',
  shape(op, plan) {
    const width = plan.width(op.input) - 2 * op.keyHeads * op.keySize;
    const valueHeads = plan.width(op.alpha);
    const valueSize = width / valueHeads;
    plan.require(valueSize > 0 && Number.isInteger(valueSize), 'has values that are not whole heads');
    plan.require(valueHeads % op.keyHeads === 0, 'has value heads that are not a multiple of its key heads');
    plan.require(plan.width(op.beta) === valueHeads, 'does not have an alpha and a beta for each value head');
    plan.vector(op.rate, valueHeads);
    plan.vector(op.bias, valueHeads);
    const memory = valueHeads * op.keySize * inWholeVectors(valueSize);
    const journalRow = plan.width(op.input) + 2 * valueHeads;
    return { width, derived: { valueHeads, valueSize }, kept: { shape: { memory, journalRow } } };
  },
};

/**
 * The selective scan of Mamba-2. Each head has a state `S` of `keySize` rows, which starts at zero:
 *
 * ```text
 * dt = softplus(step + bias)
 * S = exp(rate * dt) * S + outer(B, dt * x)
 * output = C S + skip * x
 * ```
 */
export interface Mamba<W = number> {
  /** The operation's name. */
  readonly op: 'mamba';
  /** A buffer of each head's `x`, then each group's `B`, then each group's `C`. */
  readonly input: string;
  /** A buffer with one element for each head. */
  readonly step: string;
  /** A vector with one negative element for each head. */
  readonly rate: W;
  /** A vector with one element for each head. */
  readonly bias: W;
  /** A vector with one element for each head. */
  readonly skip: W;
  /** How many groups of neighbouring heads there are. */
  readonly groups: number;
  /** The width of a `B` or a `C`, up to 256. */
  readonly keySize: number;
  /** Another buffer, to write. It is as wide as the heads' `x`. */
  readonly output: string;
}

export const mamba: Definition<Mamba> = {
  fields: {
    input: field.reads,
    step: field.reads,
    rate: field.vector,
    bias: field.vector,
    skip: field.vector,
    groups: field.integer(1, 1 << 16),
    keySize: field.integer(1, KERNEL_LIMITS.keySize),
    output: field.writes,
  },
  derived: { heads: 'int', valueSize: 'int' },
  keeps: 'state',
  shape(op, plan) {
    const width = plan.width(op.input) - 2 * op.groups * op.keySize;
    const heads = plan.width(op.step);
    const valueSize = width / heads;
    plan.require(valueSize > 0 && Number.isInteger(valueSize), 'has an input that is not whole heads');
    plan.require(heads % op.groups === 0, 'has heads that are not a multiple of its groups');
    for (const vector of [op.rate, op.bias, op.skip]) plan.vector(vector, heads);
    const memory = heads * op.keySize * inWholeVectors(valueSize);
    const journalRow = plan.width(op.input) + heads;
    return { width, derived: { heads, valueSize }, kept: { shape: { memory, journalRow } } };
  },
};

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

export const hebbian: Definition<Hebbian> = {
  fields: { key: field.reads, value: field.reads, decay: field.vector, output: field.writes },
  derived: { heads: 'int', keySize: 'int', valueSize: 'int' },
  keeps: 'state',
  shape(op, plan) {
    const [heads, keys, valueSize] = [plan.vector(op.decay), plan.width(op.key), plan.width(op.value)];
    plan.require(keys % heads === 0, 'has keys that are not whole heads');
    return {
      width: heads * valueSize,
      derived: { heads, keySize: keys / heads, valueSize },
      kept: { shape: { memory: keys * inWholeVectors(valueSize), journalRow: keys + valueSize } },
    };
  },
};

/**
 * Gives each row a slow memory `m` of the rows before, which starts at zero. After every `period` positions, with `s` the
 * mean of their inputs:
 *
 * ```text
 * z = max(0, sharpness * (mean(|s - m|) - threshold))
 * g = z / (z + 1), or 1 for the first change or a threshold of 0
 * m = (1 - g) * m + g * (decay * m + updateScale * s)
 * ```
 */
export interface Summary {
  /** The operation's name. */
  readonly op: 'summary';
  /** The buffer to read, of up to 4096 elements. */
  readonly input: string;
  /** A buffer of one element. With it, `m` changes only after a period in which some row's is not 0. */
  readonly trigger?: string;
  /** How many positions are summarised at a time. */
  readonly period: number;
  /** What is kept of the memory. */
  readonly decay: number;
  /** What is taken of the mean. */
  readonly updateScale: number;
  /** How far from the memory a mean must be to change it. */
  readonly threshold: number;
  /** How fast the gate opens past the threshold. */
  readonly sharpness: number;
  /** Another buffer, to write `m` in. */
  readonly output: string;
}

export const summary: Definition<Summary> = {
  fields: {
    input: field.reads,
    trigger: field.optional(field.reads),
    period: field.integer(1, MAX_SIZE),
    decay: field.float(1e6),
    updateScale: field.float(1e6),
    threshold: field.float(1e6),
    sharpness: field.float(1e6),
    output: field.writes,
  },
  keeps: 'state',
  shape({ input, trigger }, plan) {
    const width = plan.width(input);
    plan.require(width <= KERNEL_LIMITS.summarySize, `has an input of over ${KERNEL_LIMITS.summarySize} elements`);
    plan.require(trigger === undefined || plan.width(trigger) === 1, 'has a trigger of several elements');
    // It keeps `m`, the sum of this period's inputs, and three numbers that say how far the period has come.
    return { width, kept: { shape: { memory: 2 * width + 3, journalRow: width + 1 } } };
  },
};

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

export const delay: Definition<Delay> = {
  fields: { input: field.optional(field.reads), output: field.optional(field.writes) },
  keeps: 'state',
  shape({ input, output }, plan) {
    const existing = plan.sharedState('delay');
    const isWhole = input !== undefined && output !== undefined;
    plan.require(!plan.isMain || (isWhole && !existing), 'is not the one delay of main, with an input and an output');
    plan.require(input !== undefined || output !== undefined, 'has neither an input nor an output');
    const width = input === undefined ? (existing?.memory ?? 0) : plan.width(input);
    // Its memory is the last input row.
    const kept = { name: 'delay', shape: { memory: width, journalRow: width } };
    return { width, kept, limits: isWhole ? {} : { chunkRows: 1 } };
  },
};
