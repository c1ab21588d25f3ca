import type { Product, Rope } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { someRows, unzip } from './views';

/** How a layer's attention departs from the usual. */
export interface AttentionOptions {
  /** How queries and keys are rotated, if they are. Default: by table 0, in halves. */
  readonly rope?: Pick<Rope, 'table' | 'pairs' | 'scale'> | false;
  /** Whether each head of the queries and keys is normalised before it is rotated. */
  readonly headNorms?: boolean;
  /** Operations on the buffers `query`, `key` and `value`, before their norms and their rotation. */
  readonly afterProjections?: Operations;
  /** Whether each query head has a score of its own that takes a share of the softmax. */
  readonly sinks?: boolean;
  /** Whether one matrix gives the queries, the keys and the values. */
  readonly fused?: boolean;
  /** Whether each query head is followed by a gate for that head's result. */
  readonly gated?: boolean;
  /** What scores are multiplied by. Default: one over the root of the head size. */
  readonly scale?: number;
  /** How many positions a row sees, its own included. Default: all. */
  readonly window?: number;
  /** The buffer in which an indexer chose what each row sees. Default: it sees all. */
  readonly blocks?: string;
  /** A buffer to read, and its width. Default: `normed`, which is as wide as `hidden`. */
  readonly input?: { readonly buffer: string; readonly width: number };
  /** A buffer to write. Default: the result is added to `hidden`. */
  readonly output?: string;
}

/** Attention with grouped queries, on the buffer `normed`. */
export function attention(layer: Layer, options: AttentionOptions = {}): Operations {
  const { heads, headSize } = layer.shape;
  const { rope = { table: 0, pairs: 'halves' }, scale = 1 / Math.sqrt(headSize), window } = options;
  const { input = { buffer: 'normed', width: layer.shape.hidden } } = options;
  const operations: Operations = [
    { op: 'matmul', input: input.buffer, products: projections(layer, input.width, options) },
    ...(options.afterProjections ?? []),
  ];
  if (options.headNorms) {
    operations.push(
      layer.norm('queryNorm', { input: 'query', output: 'query', size: headSize }),
      layer.norm('keyNorm', { input: 'key', output: 'key', size: headSize }),
    );
  }
  if (rope) {
    for (const buffer of ['query', 'key'])
      operations.push({ op: 'rope', buffer, table: rope.table, headSize, pairs: rope.pairs, scale: rope.scale });
  }
  operations.push({
    op: 'attention',
    query: 'query',
    key: 'key',
    value: 'value',
    output: 'attended',
    headSize,
    scale,
    window,
    blocks: options.blocks,
    sinks: options.sinks ? layer.vector('sinks', heads) : undefined,
  });
  if (options.gated)
    operations.push({ op: 'gate', input: 'attended', gate: 'queryGate', activation: 'sigmoid', output: 'attended' });
  operations.push(layer.merge('attentionOutput', 'attended', heads * headSize, options.output));
  return operations;
}

function projections(layer: Layer, inputs: number, { fused, gated }: AttentionOptions): Product<WeightSource>[] {
  const { heads, keyHeads, headSize } = layer.shape;
  const queryWidth = heads * headSize;
  const keyWidth = keyHeads * headSize;
  if (fused) {
    const all = layer.weight('queryKeyValue', queryWidth + 2 * keyWidth, inputs);
    return [
      { weight: someRows(all, 0, queryWidth), output: 'query' },
      { weight: someRows(all, queryWidth, keyWidth), output: 'key' },
      { weight: someRows(all, queryWidth + keyWidth, keyWidth), output: 'value' },
    ];
  }
  const queries = gated ? gatedQueries(layer, inputs) : [layer.linear('query', queryWidth, inputs, 'query')];
  return [...queries, layer.linear('key', keyWidth, inputs, 'key'), layer.linear('value', keyWidth, inputs, 'value')];
}

function gatedQueries(layer: Layer, inputs: number): Product<WeightSource>[] {
  const { heads, headSize } = layer.shape;
  const [query, gate] = unzip(layer.weight('query', 2 * heads * headSize, inputs), headSize);
  return [
    { weight: query, output: 'query' },
    { weight: gate, output: 'queryGate' },
  ];
}
