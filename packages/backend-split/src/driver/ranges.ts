// Which layers each stage gets.
import { invalidArgument } from '@tokenstep/core/authoring';
import { totalWeightBytes, type LayerRange, type Plan, type PlanCutter } from '@tokenstep/models';

/** A GPU's weights may take this share of its free memory. The rest is for the cache, and for rounding to whole layers. */
const GPU_SHARE = 0.75;

/** The memory that one stage has for its layers. */
export interface StageRoom {
  readonly freeBytes: number;
  readonly isGpu: boolean;
}

/** GPUs take as much as they have room for. The other stages share the rest in proportion to their memory. */
export function rangesByMemory(cutter: PlanCutter, plan: Plan, rooms: readonly StageRoom[]): LayerRange[] {
  const bytesOf = (layer: number): number =>
    totalWeightBytes(cutter.weightsOf({ first: layer, end: layer + 1 }).map((index) => plan.weights[index]));
  const bytesBefore = [0];
  for (let layer = 0; layer < cutter.layers; layer++)
    bytesBefore.push(bytesBefore[layer] + Math.max(1, bytesOf(layer)));
  const allBytes = bytesBefore[cutter.layers];

  const freeOf = (isGpu: boolean): number =>
    rooms.reduce((total, room) => total + (room.isGpu === isGpu ? Math.max(1, room.freeBytes) : 0), 0);
  const onGpus = freeOf(false) === 0 ? allBytes : Math.min(allBytes, GPU_SHARE * freeOf(true));
  const shareOf = ({ freeBytes, isGpu }: StageRoom): number =>
    ((isGpu ? onGpus : allBytes - onGpus) * Math.max(1, freeBytes)) / freeOf(isGpu);

  const cuts = [...bytesBefore.keys()].filter((layer) => cutter.canCutBefore(layer));
  let [first, wanted] = [0, 0];
  return rooms.map((room, index) => {
    wanted += shareOf(room);
    const distance = (layer: number): number => Math.abs(bytesBefore[layer] - wanted);
    const nearest = cuts.reduce((best, layer) => (distance(layer) < distance(best) ? layer : best));
    const range = { first, end: index === rooms.length - 1 ? cutter.layers : nearest };
    first = range.end;
    return range;
  });
}

/** @param counts - The option `layers`. */
export function givenRanges(cutter: PlanCutter, counts: readonly number[]): LayerRange[] {
  let end = 0;
  const ranges = counts.map((count) => ({ first: end, end: (end += count) }));
  if (end !== cutter.layers) throw invalidArgument('The sum of layers', `${cutter.layers} for this model`, end);
  const misplaced = ranges.find(({ first }) => !cutter.canCutBefore(first));
  if (!misplaced) return ranges;
  const possible = Array.from({ length: end }, (_, layer) => layer).filter((layer) => cutter.canCutBefore(layer));
  const expected = `one of ${possible.join(', ')}, since layers that share a cache stay together`;
  throw invalidArgument("A stage's first layer", expected, misplaced.first);
}
