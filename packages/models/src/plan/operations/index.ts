// The table of operations. The files beside this one have each operation's type, and below that its definition: what its
// fields mean, which shapes fit, and what it keeps from one step to the next. The checks of a plan, the widths of its
// buffers, its cache groups and the native structs all come from here. After a change, `npm run generate` writes
// native/cpp/operation_table.h again.
import type { Definition } from '../definition';
import * as attention from './attention';
import * as lookups from './lookups';
import * as products from './products';
import * as recurrences from './recurrences';
import * as rowwise from './rowwise';

export { KERNEL_LIMITS, type Activation } from './common';
export type { Embed, Ngram, Phrase } from './lookups';
export type { Affinity, Concat, Gate, Hadamard, Mix, Narrow, Norm, Scale, Spread } from './rowwise';
export type { Matmul, Product, Route } from './products';
export type { Attention, Bidirectional, Indexer, Rope } from './attention';
export type { Convolve, Delay, Delta, Hebbian, Mamba, Summary } from './recurrences';

/** One operation of a plan. `W` stands for a weight: its index in a plan, and its tensor in an architecture. */
export type Operation<W = number> =
  | lookups.Embed<W>
  | lookups.Ngram<W>
  | lookups.Phrase
  | rowwise.Norm<W>
  | rowwise.Gate
  | rowwise.Scale<W>
  | rowwise.Concat
  | rowwise.Narrow
  | rowwise.Hadamard<W>
  | rowwise.Mix
  | rowwise.Spread
  | rowwise.Affinity
  | products.Matmul<W>
  | products.Route<W>
  | attention.Rope
  | attention.Attention<W>
  | attention.Indexer<W>
  | attention.Bidirectional
  | recurrences.Convolve<W>
  | recurrences.Delta<W>
  | recurrences.Mamba<W>
  | recurrences.Hebbian<W>
  | recurrences.Summary
  | recurrences.Delay;

/** The definition of each operation, by its name. */
export const OPERATIONS: { readonly [Op in Operation as Op['op']]: Definition<Op> } = {
  embed: lookups.embed,
  ngram: lookups.ngram,
  phrase: lookups.phrase,
  norm: rowwise.norm,
  gate: rowwise.gate,
  scale: rowwise.scale,
  concat: rowwise.concat,
  narrow: rowwise.narrow,
  hadamard: rowwise.hadamard,
  mix: rowwise.mix,
  spread: rowwise.spread,
  affinity: rowwise.affinity,
  matmul: products.matmul,
  route: products.route,
  rope: attention.rope,
  attention: attention.attention,
  indexer: attention.indexer,
  bidirectional: attention.bidirectional,
  convolve: recurrences.convolve,
  delta: recurrences.delta,
  mamba: recurrences.mamba,
  hebbian: recurrences.hebbian,
  summary: recurrences.summary,
  delay: recurrences.delay,
};
