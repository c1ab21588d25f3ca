import { invalidModel } from '../../errors';
import { isIndex } from '../../files/settings';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { someRows } from './views';

/**
 * Chooses the blocks of positions that a layer's attention reads. It reads the buffer `normed`, and writes `blocks`.
 *
 * @param ropeScale - The scale of rope table 0, which rotates its queries and keys.
 */
export function indexer(layer: Layer, ropeScale = 1): Operations {
  const { checkpoint, settings } = layer;
  const { hidden, epsilon } = layer.shape;
  checkpoint.settings.allowOnly('indexer_kv_heads', 1);
  const headSize = settings.count('indexHeadSize');
  const queryWidth = settings.count('indexHeads') * headSize;
  const blockSize = readBlockSize(layer);
  const count = settings.count('indexBudget') / blockSize;
  if (!Number.isInteger(count)) throw invalidModel(checkpoint.path, "has an indexer's budget that is not whole blocks");

  const both = checkpoint.kind === 'folder' && layer.weight('indexQueryKey', queryWidth + headSize, hidden);
  const products = [
    {
      weight: both ? someRows(both, 0, queryWidth) : layer.weight('indexQuery', queryWidth, hidden),
      output: 'indexQuery',
    },
    {
      weight: both ? someRows(both, queryWidth, headSize) : layer.weight('indexKey', headSize, hidden),
      output: 'indexKey',
    },
  ];
  const weight = layer.norm('indexKeyNorm', { size: headSize }).weight as WeightSource;
  const rope = { table: 0, scale: ropeScale };
  return [
    { op: 'matmul', input: 'normed', products },
    layer.norm('indexQueryNorm', { input: 'indexQuery', output: 'indexQuery', size: headSize }),
    { op: 'rope', buffer: 'indexQuery', ...rope, headSize, pairs: 'halves' },
    {
      op: 'indexer',
      query: 'indexQuery',
      key: 'indexKey',
      weight,
      epsilon,
      ...rope,
      blockSize,
      count,
      output: 'blocks',
    },
  ];
}

/**
 * A GGUF file lists one for each layer. All that are not 0 are the same, and the converter also writes 0 for layers
 * whose kind has the name that transformers now gives it.
 */
function readBlockSize({ checkpoint, settings }: Layer): number {
  if (!Array.isArray(settings.get('indexBlockSize'))) return settings.count('indexBlockSize');
  const key = settings.key('indexBlockSize');
  const sizes = new Set(checkpoint.settings.list(key, isIndex).filter((size) => size > 0));
  if (sizes.size !== 1)
    checkpoint.settings.refuse(
      `${key} without one size for an indexer's blocks`,
      'load the folder that it was made from',
    );
  return [...sizes].at(0) ?? 1;
}
