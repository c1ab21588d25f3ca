// Attention, and what prepares for it.
import type { KvShape } from '../cache-groups';
import type { Definition, PlanSoFar } from '../definition';
import * as field from '../fields';
import { factor, KERNEL_LIMITS, MAX_POSITIONS, MAX_SIZE } from './common';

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

export const rope: Definition<Rope> = {
  fields: {
    buffer: field.updates,
    table: field.ropeTable,
    headSize: field.integer(2, MAX_SIZE),
    pairs: field.choice('halves', 'adjacent'),
    scale: factor,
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
  /**
   * The buffer in which an {@link Indexer} chose blocks of positions. A row then sees only those, and the positions after
   * its last whole block.
   */
  readonly blocks?: string;
}

export const attention: Definition<Attention> = {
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
    blocks: field.optional(field.reads),
  },
  derived: { blockSize: 'int' },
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
      derived: op.blocks === undefined ? undefined : { blockSize: chosenBlockSize(op, plan) },
      kept: { name: cache, window, onlyReads: key === undefined, shape },
      limits: { positions: MAX_POSITIONS },
    };
  },
};

function chosenBlockSize({ blocks = '', window, skipsFirst, seesBlock }: Attention, plan: PlanSoFar): number {
  const writer = plan.lastWriter(blocks) as Partial<Indexer> | undefined;
  plan.require(writer?.op === 'indexer', "has blocks that are not an indexer's");
  plan.require(window === undefined && !skipsFirst && !seesBlock, 'has blocks, and another rule for what a row sees');
  return writer?.blockSize as number;
}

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

/**
 * Chooses the blocks of positions that an {@link Attention} reads. A block's key is the mean of its rows' keys,
 * normalised, and rotated in halves as at its first position. Its score is the sum of `relu(query . key)` over the query's
 * heads. Of the whole blocks up to a row, the best are chosen, and the earlier on a tie.
 */
export interface Indexer<W = number> {
  /** The operation's name. */
  readonly op: 'indexer';
  /** The buffer of queries, already normalised and rotated. */
  readonly query: string;
  /** The buffer with each row's one key, which is as wide as a head of the query. */
  readonly key: string;
  /** The vector of the RMS norm of a block's key. */
  readonly weight: W;
  /** Added to the mean square in that norm. */
  readonly epsilon: number;
  /** An index into the plan's `ropeTables`. */
  readonly table: number;
  /** What the rotated elements are multiplied by. Default: 1. */
  readonly scale?: number;
  /** How many positions a block has, up to 128. */
  readonly blockSize: number;
  /** How many blocks to choose, up to 2048. */
  readonly count: number;
  /** As {@link Attention.cache}. */
  readonly cache?: string;
  /** The buffer to write the blocks' numbers in, in order. Without one, the operation only stores the keys. */
  readonly output?: string;
}

export const indexer: Definition<Indexer> = {
  fields: {
    query: field.reads,
    key: field.reads,
    weight: field.vector,
    epsilon: field.float(1),
    table: field.ropeTable,
    scale: factor,
    blockSize: field.integer(1, 128),
    count: field.integer(1, KERNEL_LIMITS.blocks),
    cache: field.optional(field.name),
    output: field.optional(field.writes),
  },
  derived: { headSize: 'int' },
  keeps: 'keys',
  shape(op, plan) {
    const headSize = plan.vector(op.weight, plan.width(op.key));
    const fits = headSize <= KERNEL_LIMITS.headSize && plan.width(op.query) % headSize === 0;
    plan.require(fits, `does not have whole heads of up to ${KERNEL_LIMITS.headSize} elements`);
    plan.require(2 * plan.rotatedPairs(op.table) <= headSize, 'has more rotations than pairs');
    return {
      width: op.count,
      derived: { headSize },
      // The rows' keys take the place of an attention's keys, and the blocks' keys that of its values.
      kept: { name: op.cache, shape: { heads: 1, headSize, isIndex: true } },
      limits: { positions: MAX_POSITIONS },
    };
  },
};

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

export const bidirectional: Definition<Bidirectional> = {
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
