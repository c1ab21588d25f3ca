import type { Checkpoint } from '../../files/checkpoint';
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
  /** Whether one matrix gives the queries, the keys and the values. */
  readonly fused?: boolean;
  /** Whether each query head is followed by a gate for that head's result. */
  readonly gated?: boolean;
  /** What scores are multiplied by. Default: one over the root of the head size. */
  readonly scale?: number;
  /** How many positions a row sees, its own included. Default: all. */
  readonly window?: number;
  /** A buffer to write. Default: the result is added to `hidden`. */
  readonly output?: string;
}

/** Attention with grouped queries, on the buffer `normed`. */
export function attention(layer: Layer, options: AttentionOptions = {}): Operations {
  const { heads, headSize } = layer.shape;
  const { rope = { table: 0, pairs: 'halves' }, scale = 1 / Math.sqrt(headSize), window } = options;
  const operations: Operations = [{ op: 'matmul', input: 'normed', products: projections(layer, options) }];
  const buffers = ['query', 'key'];
  for (const buffer of options.headNorms ? buffers : []) {
    const name = `${buffer[0]}_norm`;
    operations.push(layer.norm(`attn_${name}`, `self_attn.${name}`, { input: buffer, output: buffer, size: headSize }));
  }
  for (const buffer of buffers)
    if (rope)
      operations.push({ op: 'rope', buffer, table: rope.table, headSize, pairs: rope.pairs, scale: rope.scale });
  operations.push({
    op: 'attention',
    query: 'query',
    key: 'key',
    value: 'value',
    output: 'attended',
    headSize,
    scale,
    window,
  });
  if (options.gated)
    operations.push({ op: 'gate', input: 'attended', gate: 'queryGate', activation: 'sigmoid', output: 'attended' });
  return [...operations, layer.merge('attn_output', 'self_attn.o_proj', 'attended', heads * headSize, options.output)];
}

function projections(layer: Layer, { fused, gated }: AttentionOptions): Product<WeightSource>[] {
  const { hidden, heads, keyHeads, headSize } = layer.shape;
  const [queries, keys] = [heads * headSize, keyHeads * headSize];
  if (fused) {
    const all = layer.weight('attn_qkv', 'self_attn.qkv_proj', queries + 2 * keys, hidden);
    return [
      { weight: someRows(all, 0, queries), output: 'query' },
      { weight: someRows(all, queries, keys), output: 'key' },
      { weight: someRows(all, queries + keys, keys), output: 'value' },
    ];
  }
  const own = (output: string, rows: number): Product<WeightSource> =>
    layer.linear(`attn_${output[0]}`, `self_attn.${output[0]}_proj`, rows, hidden, output);
  if (!gated) return [own('query', queries), own('key', keys), own('value', keys)];
  const [query, gate] = unzip(layer.weight('attn_q', 'self_attn.q_proj', 2 * queries, hidden), headSize);
  return [
    { weight: query, output: 'query' },
    { weight: gate, output: 'queryGate' },
    own('key', keys),
    own('value', keys),
  ];
}

/** The window that the settings give. Null and 0 mean none, and `unstated` applies only when the key is missing. */
export function slidingWindow(checkpoint: Checkpoint, unstated?: number): number | undefined {
  const { settings } = checkpoint;
  const key = checkpoint.key('attention.sliding_window', 'sliding_window');
  if (!Object.hasOwn(settings.values, key)) return unstated;
  return (settings.get(key) ?? 0) === 0 ? undefined : settings.count(key);
}
