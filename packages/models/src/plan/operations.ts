// The table of operations. Each has its type, and below that its definition: what its fields mean, which shapes fit, and what
// it keeps from one step to the next. The checks of a plan, the widths of its buffers, its cache groups and the native
// structs all come from here. After a change, `npm run generate` writes native/cpp/operation_table.h again.
import * as field from './fields';
import type { KvShape } from './cache-groups';
import type { Definition, PlanSoFar } from './definition';

const MAX_SIZE = 1 << 24;
/** A position is rotated as a float32, which counts no further than this. */
const MAX_POSITIONS = 1 << 24;

/** The sizes for which the kernels reserve room. The native code has them as `MaxHeadSize` and so on. */
export const KERNEL_LIMITS = {
  headSize: 576,
  keySize: 256,
  taps: 8,
  choices: 64,
  experts: 4096,
  hadamardSize: 8192,
  textRows: 8192,
};

/** A row of a recurrent state's matrix is padded to whole vectors of this many lanes. */
const LANES = 16;
const inWholeVectors = (width: number): number => Math.ceil(width / LANES) * LANES;

const scale = field.optional(field.float(1e6), 1);

/** One operation of a plan. `W` stands for a weight: its index in a plan, and its tensor in an architecture. */
export type Operation<W = number> =
  | Embed<W>
  | Norm<W>
  | Matmul<W>
  | Rope
  | Attention<W>
  | Bidirectional
  | Gate
  | Scale<W>
  | Concat
  | Narrow
  | Hadamard<W>
  | Route<W>
  | Mix
  | Convolve<W>
  | Delta<W>
  | Mamba<W>
  | Hebbian<W>
  | Delay;

/**
 * A function of each element. `'gelu'` is the tanh form, `'geluErf'` the one with the error function, and
 * `'quickGelu'` is `x * sigmoid(1.702 x)`.
 */
export type Activation = 'silu' | 'gelu' | 'relu' | 'sigmoid' | 'geluErf' | 'tanh' | 'quickGelu' | 'reluSquared';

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

const embed: Definition<Embed> = {
  fields: { table: field.matrix, by: field.choice('token', 'position'), scale, output: field.writes, add: field.flag },
  shape(op, plan) {
    const { rows, columns } = plan.matrix(op.table);
    return { width: columns, limits: op.by === 'token' ? { tokens: rows } : { positions: rows } };
  },
};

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

const norm: Definition<Norm> = {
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
   * segments, each the product with one slab. The input is one segment that all share, or one for each.
   */
  readonly slabs?: number;
  /** The buffer in which a {@link Route} chose the slab of each segment. Default: every slab, in order. */
  readonly choices?: string;
}

/** `activation(weight x + bias)`, or with a gate, `activation(gate x) * (weight x + bias)`. */
export interface Product<W = number> {
  /** A matrix. */
  readonly weight: W;
  /** A vector with an element for each row of `weight`. */
  readonly bias?: W;
  /** A matrix of the same shape as `weight`. */
  readonly gate?: W;
  /** A vector with one element for each slab, by which `weight x` is multiplied. */
  readonly scales?: W;
  /** The same for `gate x`. */
  readonly gateScales?: W;
  /** Default: none. */
  readonly activation?: Activation;
  /** The buffer to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

const matmul: Definition<Matmul> = {
  fields: {
    input: field.reads,
    products: field.list(
      field.record<Product>('Product', {
        weight: field.matrix,
        bias: field.optional(field.vector),
        gate: field.optional(field.matrix),
        scales: field.optional(field.vector),
        gateScales: field.optional(field.vector),
        activation: field.activation,
        output: field.writes,
        add: field.flag,
      }),
    ),
    slabs: field.optional(field.integer(1, MAX_SIZE), 1),
    choices: field.optional(field.reads),
  },
  // Each output has `segments` segments. They share the input, or it has as many.
  derived: { segments: 'int', sharesInput: 'bool' },
  shape({ input, products, slabs = 1, choices }, plan) {
    if (choices !== undefined) {
      const writer = plan.lastWriter(choices) as Operation | undefined;
      const isAmongSlabs = writer?.op === 'route' && writer.choices === choices && plan.width(writer.input) === slabs;
      plan.require(isAmongSlabs, "has choices that are not a route's among its slabs");
    }
    const segments = choices === undefined ? slabs : plan.width(choices);
    const sharesInput = plan.matrix(products[0].weight, slabs).columns === plan.width(input);
    const width = products.map((product) => {
      const { name, rows, columns } = plan.matrix(product.weight, slabs);
      const gate = plan.matrix(product.gate ?? product.weight, slabs);
      plan.require(
        columns * (sharesInput ? 1 : segments) === plan.width(input),
        `has an input that ${name} cannot take`,
      );
      plan.require(gate.rows === rows && gate.columns === columns, `has a gate of another shape than ${name}`);
      if (product.bias !== undefined) plan.vector(product.bias, rows);
      for (const scales of [product.scales, product.gateScales]) if (scales !== undefined) plan.vector(scales, slabs);
      return (rows / slabs) * segments;
    });
    return { width, derived: { segments, sharesInput } };
  },
};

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

const rope: Definition<Rope> = {
  fields: {
    buffer: field.updates,
    table: field.ropeTable,
    headSize: field.integer(2, MAX_SIZE),
    pairs: field.choice('halves', 'adjacent'),
    scale,
  },
  worksInPlace: true,
  shape(op, plan) {
    const width = plan.width(op.buffer);
    plan.require(width % op.headSize === 0, 'has a buffer that is not whole heads');
    plan.require(2 * plan.rotatedPairs(op.table) <= op.headSize, 'has more rotations than pairs');
    return { width };
  },
};

/** Causal attention, with a KV cache. Neighbouring query heads share a key head when there are more of them. */
export interface Attention<W = number> {
  /** The operation's name. */
  readonly op: 'attention';
  /** The buffer of queries. */
  readonly query: string;
  /** The buffer of keys. Without keys and values, it reads the `cache` that an earlier operation of `main` has filled. */
  readonly key?: string;
  /** The buffer of values. Its heads may have another width than those of the keys. */
  readonly value?: string;
  /** The buffer to write. Without one, the operation only stores the keys and values. */
  readonly output?: string;
  /** The width of a head. */
  readonly headSize: number;
  /** What scores are multiplied by. */
  readonly scale: number;
  /** How many positions a row sees, its own included. Default: all. */
  readonly window?: number;
  /** Operations that give the same name have the same KV cache, in one entry or in several. */
  readonly cache?: string;
  /** Whether position 0 is hidden from every later row. */
  readonly skipsFirst?: boolean;
  /** Whether each row sees what the last row of its chunk sees, as in a block that is drafted at once. `main` may not. */
  readonly seesBlock?: boolean;
  /** A vector with a score for each query head, which takes a share of the softmax and has no value. */
  readonly sinks?: W;
}

const attention: Definition<Attention> = {
  fields: {
    query: field.reads,
    key: field.optional(field.reads),
    value: field.optional(field.reads),
    output: field.optional(field.writes),
    headSize: field.integer(1, KERNEL_LIMITS.headSize),
    scale: field.float(1e6),
    window: field.optional(field.integer(1, MAX_SIZE), 0x7fff_ffff),
    cache: field.optional(field.name),
    skipsFirst: field.flag,
    seesBlock: field.flag,
    sinks: field.optional(field.vector),
  },
  keeps: 'keys',
  shape(op, plan) {
    const { query, key, headSize, window, cache, seesBlock, sinks } = op;
    plan.require(!seesBlock || !plan.isMain, 'sees later rows, which main may not');
    const shape = key === undefined ? sharedKvShape(op, plan) : ownKvShape(op, plan);
    const queryHeads = plan.width(query) / headSize;
    plan.require(queryHeads % shape.heads === 0, 'has query heads that are not a multiple of its key heads');
    if (sinks !== undefined) plan.vector(sinks, queryHeads);
    return {
      width: queryHeads * (shape.valueSize ?? headSize),
      kept: { name: cache, window, onlyReads: key === undefined, shape },
      limits: { positions: MAX_POSITIONS },
    };
  },
};

function ownKvShape({ key = '', value = '', headSize }: Attention, plan: PlanSoFar): KvShape {
  const heads = plan.width(key) / headSize;
  const valueSize = plan.width(value) / heads;
  const headsAgree = Number.isInteger(heads) && Number.isInteger(valueSize) && valueSize <= headSize;
  plan.require(headsAgree, 'has keys and values of different heads');
  return valueSize === headSize ? { heads, headSize } : { heads, headSize, valueSize };
}

function sharedKvShape({ value, output, headSize, cache = '' }: Attention, plan: PlanSoFar): KvShape {
  const shape = plan.sharedKeys(cache);
  const onlyReads = plan.isMain && value === undefined && output !== undefined;
  plan.require(onlyReads && shape?.headSize === headSize, 'has no keys, and does not read an earlier cache of main');
  return shape as KvShape;
}

/** An encoder's attention, in which each row sees every row of its text. It keeps nothing, so a chunk is a whole text. */
export interface Bidirectional {
  /** The operation's name. */
  readonly op: 'bidirectional';
  /** The buffer of queries. */
  readonly query: string;
  /** The buffer of keys, which is as wide. */
  readonly key: string;
  /** The buffer of values, which is as wide. */
  readonly value: string;
  /** Another buffer, to write. */
  readonly output: string;
  /** The width of a head. */
  readonly headSize: number;
  /** What scores are multiplied by. */
  readonly scale: number;
}

const bidirectional: Definition<Bidirectional> = {
  fields: {
    query: field.reads,
    key: field.reads,
    value: field.reads,
    output: field.writes,
    headSize: field.integer(1, KERNEL_LIMITS.headSize),
    scale: field.float(1e6),
  },
  shape({ query, key, value, headSize }, plan) {
    const width = plan.width(query);
    const headsAgree = width % headSize === 0 && plan.width(key) === width && plan.width(value) === width;
    plan.require(headsAgree, 'has queries, keys and values of different heads');
    return { width };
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

const gate: Definition<Gate> = {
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

const scaleOperation: Definition<Scale> = {
  fields: {
    input: field.reads,
    factor: scale,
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

const concat: Definition<Concat> = {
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

const narrow: Definition<Narrow> = {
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

const hadamard: Definition<Hadamard> = {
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

/** Chooses the experts with the highest scores, best first and the lower on a tie, and weighs them. */
export interface Route<W = number> {
  /** The operation's name. */
  readonly op: 'route';
  /** The buffer of scores, one for each expert. */
  readonly input: string;
  /** How many to choose, up to 64. */
  readonly count: number;
  /** Whether the weights of the chosen experts sum to 1, or are as they are among all the experts. */
  readonly over: 'chosen' | 'all';
  /** Whether the weights are the scores themselves, as after a sigmoid. Default: they are a softmax of the scores. */
  readonly isLinear?: boolean;
  /** A vector that is added to the scores for the choice, and not for the weights. */
  readonly bias?: W;
  /** How many groups of neighbours the experts form. A group's score is the sum of its best two. Default: 1. */
  readonly groups?: number;
  /** How many groups, the best, the experts are chosen from. Default: 1. */
  readonly chosenGroups?: number;
  /** What the weights are multiplied by. Default: 1. */
  readonly scale?: number;
  /** The buffer to write their numbers in, for {@link Matmul.choices}. */
  readonly choices: string;
  /** The buffer to write their weights in, for {@link Mix.weights}. */
  readonly output: string;
}

const route: Definition<Route> = {
  fields: {
    input: field.reads,
    count: field.integer(1, KERNEL_LIMITS.choices),
    over: field.choice('chosen', 'all'),
    isLinear: field.flag,
    bias: field.optional(field.vector),
    groups: field.optional(field.integer(1, KERNEL_LIMITS.choices), 1),
    chosenGroups: field.optional(field.integer(1, KERNEL_LIMITS.choices), 1),
    scale,
    choices: field.writes,
    output: field.writes,
  },
  shape({ input, count, bias, groups = 1, chosenGroups = 1 }, plan) {
    const experts = plan.width(input);
    const groupSize = experts / groups;
    plan.require(
      Number.isInteger(groupSize) && (groups === 1 || groupSize > 1),
      'does not have equal groups of experts',
    );
    plan.require(chosenGroups <= groups && count <= chosenGroups * groupSize, 'chooses more experts than there are');
    if (bias !== undefined) plan.vector(bias, experts);
    const most = KERNEL_LIMITS.experts;
    plan.require(
      experts <= most || (bias === undefined && groups === 1),
      `has a bias or groups for over ${most} experts`,
    );
    return { width: count };
  },
};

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

const mix: Definition<Mix> = {
  fields: { input: field.reads, weights: field.reads, output: field.writes, add: field.flag },
  shape(op, plan) {
    const width = plan.width(op.input) / plan.width(op.weights);
    plan.require(Number.isInteger(width), 'does not have one weight for each segment');
    return { width };
  },
};

/** Convolves each channel with its own values in the rows before, which are zero before position 0. */
export interface Convolve<W = number> {
  /** The operation's name. */
  readonly op: 'convolve';
  /** The buffer to read. */
  readonly input: string;
  /** For each channel, up to 8 taps, the oldest row's first. It may be a matrix with a row for each channel. */
  readonly taps: W;
  /** A vector to add before the activation. */
  readonly bias?: W;
  /** Default: none. */
  readonly activation?: Activation;
  /** Another buffer, to write. */
  readonly output: string;
}

const convolve: Definition<Convolve> = {
  fields: {
    input: field.reads,
    taps: field.vector,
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
    // Its memory is the last `tapCount - 1` input rows, oldest first, which the journal simply continues.
    return { width, derived: { tapCount }, kept: { shape: { memory: (tapCount - 1) * width, journalRow: width } } };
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

const delta: Definition<Delta> = {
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

const mamba: Definition<Mamba> = {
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

const hebbian: Definition<Hebbian> = {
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

const delay: Definition<Delay> = {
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

/** The definition of each operation, by its name. */
export const OPERATIONS: { readonly [Op in Operation as Op['op']]: Definition<Op> } = {
  embed,
  norm,
  matmul,
  rope,
  attention,
  bidirectional,
  gate,
  scale: scaleOperation,
  concat,
  narrow,
  hadamard,
  route,
  mix,
  convolve,
  delta,
  mamba,
  hebbian,
  delay,
};
