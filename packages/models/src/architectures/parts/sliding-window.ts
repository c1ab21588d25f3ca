import { invalidModel } from '../../errors';
import type { Layer } from './layer';
import type { Transformer } from './transformer';

/**
 * How many positions a row sees, or undefined if it sees all. A setting of null or 0 means that there is no window.
 *
 * @param unstated - The window of a model whose settings do not mention one.
 */
export function slidingWindow(
  { checkpoint, settings }: Pick<Transformer, 'checkpoint' | 'settings'>,
  unstated?: number,
): number | undefined {
  const isStated = Object.hasOwn(checkpoint.settings.values, settings.key('window'));
  if (!isStated) return unstated;
  const hasWindow = (settings.get('window') ?? 0) !== 0;
  return hasWindow ? settings.count('window') : undefined;
}

/**
 * Whether a layer has the window, in a model where only some do. The settings either list the kind of each layer, or
 * give a period, in which the last layer sees every position.
 *
 * @param usualPeriod - The period of a model whose settings give neither.
 */
export function isSlidingLayer({ checkpoint, settings, index }: Layer, usualPeriod: number): boolean {
  const kinds = settings.get('layerKinds');
  if (!Array.isArray(kinds)) return (index + 1) % settings.count('windowPeriod', usualPeriod) !== 0;
  if (checkpoint.pick<unknown[]>([true, 1], ['sliding_attention']).includes(kinds[index])) return true;
  if (checkpoint.pick<unknown[]>([false, 0], ['full_attention']).includes(kinds[index])) return false;
  throw invalidModel(checkpoint.path, `does not say whether layer ${index} has a sliding window`);
}
