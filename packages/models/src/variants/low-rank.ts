import { TokenstepError } from '@tokenstep/core';
import { readFloats, type Adapter, type LoraPair } from './adapter';
import { inputAligner, outputOrder } from './align';
import type { BaseModel, Target } from './targets';

/** The kernels have room for this much, which the adapters of one matrix share. */
export const MAX_RANK = 1024;

/** A change of `scale * up * down` to a matrix of a plan. Both factors are scaled so that float16 holds them well. */
export interface LowRankChange {
  /** The matrix's index in the plan. */
  readonly weight: number;
  /** A name for the matrix that does not depend on that index. */
  readonly matrix: string;
  /** The ranks of its adapters, added up. */
  readonly rank: number;
  /** What the product with `down` is multiplied by. */
  readonly scale: number;
  /** A row for each rank, with an element for each of the matrix's columns. */
  readonly down: Float32Array;
  /** A row for each of the matrix's rows, with an element for each rank. */
  readonly up: Float32Array;
}

export interface ScaledAdapter {
  readonly adapter: Adapter;
  readonly scale: number;
}

/** The sum of some adapters' changes to one matrix, which is their factors side by side. Undefined if they have none. */
export async function readLowRank(
  base: BaseModel,
  target: Target,
  adapters: readonly ScaledAdapter[],
): Promise<LowRankChange | undefined> {
  const pairOf = ({ adapter }: ScaledAdapter): LoraPair | undefined => adapter.pairs.get(target.module);
  const rank = adapters.reduce((sum, each) => sum + (pairOf(each)?.down.shape[0] ?? 0), 0);
  if (rank === 0) return undefined;
  if (rank > MAX_RANK) {
    const problem = `The adapters of ${target.module} have a rank of ${rank} in all, and the limit is ${MAX_RANK}`;
    throw new TokenstepError('UNSUPPORTED_MODEL', `${problem}: merge some into the base model.`);
  }

  const { rows, columns } = base.plan.weights[target.weight];
  const [down, up] = [new Float32Array(rank * columns), new Float32Array(rows * rank)];
  let firstRank = 0;
  for (const each of adapters) {
    const pair = pairOf(each);
    if (!pair) continue;
    const [ownRank] = pair.down.shape;
    const [ownDown, ownUp] = [await readFloats(pair.down), await readFloats(pair.up)];
    const align = inputAligner(base, each.adapter, target);
    for (let row = 0; row < ownRank; row++)
      down.set(align(ownDown.subarray(row * columns, (row + 1) * columns)), (firstRank + row) * columns);
    const scale = each.scale * pair.scale;
    outputOrder(base, each.adapter, target).forEach((from, row) => {
      for (let index = 0; index < ownRank; index++)
        up[row * rank + firstRank + index] = scale * ownUp[from * ownRank + index];
    });
    firstRank += ownRank;
  }
  const matrix = `${target.module} ${target.firstOutputs[0]}`;
  return { weight: target.weight, matrix, rank, scale: normalise(down) * normalise(up), down, up };
}

/** Multiplies by the power of two that brings the largest value to between 1024 and 2048, and gives its inverse. */
function normalise(values: Float32Array): number {
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  if (largest === Infinity) throw new TokenstepError('INVALID_ARGUMENT', "An adapter's scale is too large: lower it.");
  let factor = 1;
  // The bound keeps the product of two inverses within a float32.
  while (largest > 0 && largest * factor < 1024 && factor < 1e15) factor *= 2;
  while (largest * factor >= 2048) factor /= 2;
  for (let index = 0; index < values.length; index++) values[index] *= factor;
  return 1 / factor;
}
