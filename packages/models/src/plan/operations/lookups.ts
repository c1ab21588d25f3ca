// Operations that depend on the tokens and their positions alone.
import type { Definition } from '../definition';
import * as field from '../fields';
import { factor, MAX_SIZE } from './common';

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

export const embed: Definition<Embed> = {
  fields: {
    table: field.matrix,
    by: field.choice('token', 'position'),
    scale: factor,
    output: field.writes,
    add: field.flag,
  },
  shape(op, plan) {
    const { rows, columns } = plan.matrix(op.table);
    return { width: columns, limits: op.by === 'token' ? { tokens: rows } : { positions: rows } };
  },
};

/**
 * Looks up rows by hashes of the last 2 tokens, of the last 3, and so on, with as many heads for each length. Token 0 is
 * the row's own, and token 1 the one before:
 *
 * ```text
 * hash = token[0] * multipliers[0] xor token[1] * multipliers[1] xor ...
 * row = offsets[head] + hash mod sizes[head]
 * ```
 */
export interface Ngram<W = number> {
  /** The operation's name. */
  readonly op: 'ngram';
  /** One table, in pieces that follow each other. It stays with the host, and may stay on disk. */
  readonly tables: readonly W[];
  /** One for each token of the longest n-gram, in decimal digits. */
  readonly multipliers: readonly string[];
  /** How many rows each head has. */
  readonly sizes: readonly number[];
  /** The first row of each head. */
  readonly offsets: readonly number[];
  /** The token that ends a text. It stands for whatever came before it, and for what lies before position 0. */
  readonly boundary: number;
  /** The buffer to write each head's row in. */
  readonly output: string;
}

export const ngram: Definition<Ngram> = {
  fields: {
    tables: field.list(field.table),
    multipliers: field.list(field.wideInteger),
    sizes: field.list(field.integer(1, 0x7fff_ffff)),
    offsets: field.list(field.integer(0, 0x7fff_ffff)),
    boundary: field.integer(0, MAX_SIZE),
    output: field.writes,
  },
  shape({ tables, multipliers, sizes, offsets }, plan) {
    const pieces = tables.map((table) => plan.table(table));
    const [{ columns }] = pieces;
    const rows = pieces.reduce((total, piece) => total + piece.rows, 0);
    const lookBack = multipliers.length - 1;
    plan.require(
      pieces.every((piece) => piece.columns === columns),
      'has tables of different widths',
    );
    plan.require(lookBack > 0 && sizes.length % lookBack === 0, 'does not have as many heads for each length');
    const areInside = offsets.length === sizes.length && sizes.every((size, head) => offsets[head] + size <= rows);
    plan.require(areInside, 'has a head that lies outside its table');
    return { width: sizes.length * columns, limits: { lookBack } };
  },
};

/** Gives 1 to a row at which some tokens end, and 0 to the others. */
export interface Phrase {
  /** The operation's name. */
  readonly op: 'phrase';
  /** The tokens, in order. */
  readonly tokens: readonly number[];
  /** The buffer to write, of one element. */
  readonly output: string;
}

export const phrase: Definition<Phrase> = {
  fields: { tokens: field.list(field.integer(0, MAX_SIZE)), output: field.writes },
  shape: ({ tokens }) => ({ width: 1, limits: { lookBack: tokens.length - 1 } }),
};
