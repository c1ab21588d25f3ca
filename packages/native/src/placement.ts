// Decides which of a model's weights stay in their files.
import { TokenstepError } from '@tokenstep/core';
import { offloadable, weightBytes, type Plan } from '@tokenstep/models';
import type { Offload } from './addon';

/** A model that takes no more than this share of the free memory is held whole. */
const FITTING_SHARE = 0.9;
/** One that takes more gets this share, which leaves room for its KV cache. */
const CACHING_SHARE = 0.7;

/** The memory that is free now. */
export interface Room {
  readonly hostBytes: number;
  /** Set for a device with memory of its own. */
  readonly device?: { readonly bytes: number };
}

export interface Placement extends Offload {
  /** What the weights take of the backend's own memory, once any cache is full. */
  readonly residentBytes: number;
}

/** @param budget - The option `weightBudget`. */
export function placeWeights(plan: Plan, { hostBytes, device }: Room, budget?: number): Placement {
  const { tables, experts, denseBytes, layerBytes } = offloadable(plan);
  if (budget !== undefined && budget < denseBytes + layerBytes) throw tooSmall(budget, denseBytes + layerBytes);
  const sizeOf = (index: number): number => weightBytes(plan.weights[index]);
  const total = (indices: readonly number[]): number => indices.reduce((bytes, index) => bytes + sizeOf(index), 0);

  // The host looks up n-grams for every backend, so those tables take none of a device's memory.
  const ofHost = device ? tables.filter((index) => plan.weights[index].kind === 'table') : [];
  const free = device?.bytes ?? hostBytes;
  const fits = (bytes: number): boolean => bytes <= (budget ?? FITTING_SHARE * free);
  let residentBytes = total([...plan.weights.keys()]) - total(ofHost);
  const onDisk = new Set<number>();
  function leave(indices: readonly number[]): void {
    residentBytes -= total(indices.filter((index) => !onDisk.has(index)));
    for (const index of indices) onDisk.add(index);
  }

  // A step reads far less of a table than of the experts, so the tables go first.
  if (!fits(residentBytes)) leave(tables.filter((index) => !ofHost.includes(index)));
  if (!device) {
    if (fits(residentBytes)) return { onDisk: Int32Array.from(onDisk), cacheBytes: 0, residentBytes };
    leave(experts.flat());
    const cacheBytes = Math.max(layerBytes, (budget ?? CACHING_SHARE * free) - residentBytes);
    return { onDisk: Int32Array.from(onDisk), cacheBytes, residentBytes: residentBytes + cacheBytes };
  }

  // A device keeps the layers that fit, and has room for one more, into which the chosen experts of the others are copied.
  const isShort = !fits(residentBytes);
  if (isShort) residentBytes += layerBytes;
  for (const layer of experts.toReversed()) {
    if (isShort && residentBytes > (budget ?? CACHING_SHARE * free)) leave(layer);
  }
  const cacheBytes = CACHING_SHARE * hostBytes;
  if (total(ofHost) + total(experts.flat().filter((index) => onDisk.has(index))) > cacheBytes)
    for (const index of ofHost) onDisk.add(index);
  return { onDisk: Int32Array.from(onDisk), cacheBytes, residentBytes };
}

function tooSmall(budget: number, least: number): TokenstepError {
  const problem = `weightBudget is ${budget} bytes, and the model needs at least ${least}`;
  return new TokenstepError('OUT_OF_MEMORY', `${problem}: raise the budget, or quantise the model.`);
}
