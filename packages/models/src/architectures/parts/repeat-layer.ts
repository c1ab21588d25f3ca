import { pastLimit } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { LIMITS } from '../../limits';
import type { Operations } from '../blueprint';

/** Layers that all have the same weights. Their number has a limit, since the size of the file does not bound it. */
export function repeatLayer(checkpoint: Checkpoint, layer: Operations, count: number): Operations {
  if (count > LIMITS.bdhLayers) throw pastLimit(checkpoint.path, LIMITS.bdhLayers, 'layers');
  return Array.from({ length: count }, () => layer).flat();
}
