import { unsupportedModel } from '../../errors';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import type { ScaledRope } from './rope';
import { partsOfHeads, someRows, stack, transposed } from './views';

/** DeepSeek gives the two norms inside its attention this epsilon, whatever its settings say. */
const EPSILON = 1e-6;

/**
 * DeepSeek's latent attention, which reads the buffer `normed` and adds to `hidden`.
 *
 * Each head's key and value are linear in one small latent row, so only that row and one rotated key are cached. The
 * matrix that would give a head's key is applied to its query instead, and the one that would give its value is applied
 * to the mix of latent rows.
 *
 * @param rope - Table 0, which is as wide as the rotated part of a head.
 */
export function latentAttention(layer: Layer, rope: ScaledRope): Operations {
  const { heads, hidden } = layer.shape;
  const rank = layer.settings.count('latentSize');
  const rotatedSize = 2 * rope.frequencies.length;
  const { keys, values } = latentMatrices(layer, rank);
  const plainSize = keys.columns;
  const scale = (rope.wholeHeadScale * rope.wholeHeadScale) / Math.sqrt(plainSize + rotatedSize);

  const latent = layer.weight('latentDown', rank + rotatedSize, hidden);
  const latentProducts = [
    { weight: someRows(latent, 0, rank), output: 'latent' },
    { weight: someRows(latent, rank, rotatedSize), output: 'rotatedKey' },
  ];
  const pairs = layer.checkpoint.settings.flag('rope_interleave', true) ? 'adjacent' : 'halves';
  const rotation = { op: 'rope', table: 0, headSize: rotatedSize, pairs, scale: rope.scale } as const;
  const headSize = rank + rotatedSize;
  return [
    { op: 'matmul', input: 'normed', products: latentProducts },
    ...queries(layer, plainSize, rotatedSize),
    { op: 'matmul', input: 'plainQuery', slabs: heads, products: [{ weight: keys, output: 'latentQuery' }] },
    { ...layer.norm('latentNorm', { input: 'latent', output: 'latent', size: rank }), epsilon: EPSILON },
    { ...rotation, buffer: 'rotatedQuery' },
    { ...rotation, buffer: 'rotatedKey' },
    { op: 'concat', inputs: ['latentQuery', 'rotatedQuery'], heads, output: 'query' },
    { op: 'concat', inputs: ['latent', 'rotatedKey'], output: 'key' },
    { op: 'attention', query: 'query', key: 'key', value: 'latent', output: 'mixedLatents', headSize, scale },
    { op: 'matmul', input: 'mixedLatents', slabs: heads, products: [{ weight: values, output: 'attended' }] },
    layer.merge('attentionOutput', 'attended', values.rows),
  ];
}

/** Writes the part of each query head that is not rotated, and the part that is. Most models narrow the row first. */
function queries(layer: Layer, plainSize: number, rotatedSize: number): Operations {
  const { heads, hidden } = layer.shape;
  function project(role: 'query' | 'queryUp', input: string, inputs: number): Operations[number] {
    const sizes = [plainSize, rotatedSize];
    const both = layer.weight(role, heads * (plainSize + rotatedSize), inputs);
    const products = [
      { weight: partsOfHeads(both, sizes, [0]), output: 'plainQuery' },
      { weight: partsOfHeads(both, sizes, [1]), output: 'rotatedQuery' },
    ];
    return { op: 'matmul', input, products };
  }

  if (!layer.has('queryDown')) return [project('query', 'normed', hidden)];
  const weight = layer.weight('queryDown', undefined, hidden);
  const narrow = { input: 'narrowQuery', output: 'narrowQuery', size: weight.rows };
  return [
    { op: 'matmul', input: 'normed', products: [{ weight, output: 'narrowQuery' }] },
    { ...layer.norm('queryDownNorm', narrow), epsilon: EPSILON },
    project('queryUp', 'narrowQuery', weight.rows),
  ];
}

/** For each head, one slab that takes a query to a latent row, and one that takes a latent row to a value. */
function latentMatrices(layer: Layer, rank: number): { keys: WeightSource; values: WeightSource } {
  const { checkpoint } = layer;
  const { heads } = layer.shape;
  if (checkpoint.kind === 'gguf') {
    if (!layer.has('latentKeys') && layer.has('latentUp'))
      throw unsupportedModel(
        checkpoint.path,
        'one attn_kv_b for keys and values',
        'use a newer conversion of the model',
      );
    return {
      keys: layer.weight('latentKeys', heads, rank, undefined),
      values: layer.weight('latentValues', heads, undefined, rank),
    };
  }
  const sizes = [checkpoint.settings.count('qk_nope_head_dim'), checkpoint.settings.count('v_head_dim')];
  const perHead = sizes[0] + sizes[1];
  const both = layer.weight('latentUp', heads * perHead, rank);
  const keys = Array.from({ length: heads }, (_, head) => transposed(someRows(both, head * perHead, sizes[0])));
  return { keys: stack(keys), values: partsOfHeads(both, sizes, [1]) };
}
