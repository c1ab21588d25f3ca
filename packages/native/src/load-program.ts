import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import { totalWeightBytes, weightBytes, type OpenedModel } from '@tokenstep/models';
import { callAddon, type NativeDevice, type NativeProgram, type Offload } from './addon';
import type { NativeBackend } from './backend';
import { hostMemory } from './host-memory';
import { KnownChecksums } from './known-checksums';
import { placeWeights, type Placement } from './placement';

/** A plan, and the files that it is read from. */
export type PlanInFiles = Pick<OpenedModel, 'plan' | 'checkUnchanged' | 'stampOf'>;

export interface LoadedProgram {
  readonly program: NativeProgram;
  /** One for each of the plan's weights. */
  readonly checksums: readonly bigint[];
  readonly placement: Placement;
}

export interface ProgramOptions extends Pick<LoadOptions, 'weightBudget' | 'signal' | 'onProgress'> {
  /** Default: what the budget, or the free memory, allows. */
  readonly placement?: Placement;
}

/**
 * Compiles a plan and loads its weights. If that fails, it frees what it took.
 *
 * @param source - What errors and progress call the model.
 */
export async function loadProgram(
  { device, release, deviceRoom }: NativeBackend,
  opened: PlanInFiles,
  source: string,
  options: ProgramOptions,
): Promise<LoadedProgram> {
  const room = { hostBytes: hostMemory().freeBytes, device: await deviceRoom?.() };
  const placement = options.placement ?? placeWeights(opened.plan, room, options.weightBudget);
  const onDisk = new Set(placement.onDisk);
  const known = onDisk.size > 0 ? await KnownChecksums.open(opened, release) : undefined;
  const program = await compile(device, opened, placement, source);
  try {
    const loadWeight = (index: number): Promise<bigint> => {
      const read = (): Promise<bigint> => callAddon(() => program.loadWeight(index));
      return known && onDisk.has(index) ? known.get(index, read) : read();
    };
    const checksums = await loadWeights(loadWeight, opened, source, options);
    await known?.save();
    return { program, checksums, placement };
  } catch (error) {
    await program.dispose();
    throw error;
  }
}

/** To the addon a plan is an argument, but a size in it that is out of range came from the model. */
async function compile(
  device: NativeDevice,
  opened: PlanInFiles,
  offload: Offload,
  source: string,
): Promise<NativeProgram> {
  try {
    return await callAddon(() => device.compile(opened.plan, offload));
  } catch (cause) {
    await opened.checkUnchanged();
    if (!(cause instanceof TokenstepError) || cause.code !== 'INVALID_ARGUMENT') throw cause;
    const message = `${source} is past a limit of the backend: use another model. ${cause.message}`;
    throw new TokenstepError('UNSUPPORTED_MODEL', message, { cause });
  }
}

/** One call for each weight, so that the steps of the backend's other models run in between. */
async function loadWeights(
  loadWeight: (index: number) => Promise<bigint>,
  opened: PlanInFiles,
  name: string,
  { signal, onProgress }: ProgramOptions,
): Promise<bigint[]> {
  const { plan } = opened;
  const totalBytes = totalWeightBytes(plan.weights);
  const checksums: bigint[] = [];
  let bytes = 0;
  for (const [index, weight] of plan.weights.entries()) {
    try {
      checksums.push(await loadWeight(index));
    } catch (error) {
      // A file that changes may also look truncated or corrupt.
      await opened.checkUnchanged();
      throw error;
    }
    bytes += weightBytes(weight);
    onProgress?.({ stage: 'load', name, bytes, totalBytes });
    signal?.throwIfAborted();
  }
  await opened.checkUnchanged();
  return checksums;
}
