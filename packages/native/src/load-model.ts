import { createHash } from 'node:crypto';
import { TokenstepError, type LoadOptions, type Model, type ModelInfo } from '@tokenstep/core';
import { createModel, type CacheBudget } from '@tokenstep/core/authoring';
import { openModel, weightBytes, type OpenedModel, type Plan } from '@tokenstep/models';
import { callAddon, type NativeDevice, type NativeProgram, type Offload } from './addon';
import { nativeEngine } from './engine';
import { hostMemory } from './host-memory';
import { KnownChecksums } from './known-checksums';
import { placeWeights, type Room } from './placement';
import { variantLoader } from './variants';

/** What the models of one backend share. */
export interface NativeBackend {
  readonly device: NativeDevice;
  readonly budget: CacheBudget;
  /** Its package and version. */
  readonly release: string;
  /** Set for a device with memory of its own. */
  readonly deviceRoom?: () => Promise<Room['device']>;
  /** As `Engine.stepsAhead`. */
  readonly stepsAhead?: (info: ModelInfo) => number;
}

/** `Backend.load` for a native device. A load that fails frees what it took. */
export async function loadModel(
  { device, budget, release, deviceRoom, stepsAhead }: NativeBackend,
  source: string,
  options: LoadOptions = {},
): Promise<Model> {
  const opened = await openModel(source, options);
  const room = { hostBytes: hostMemory().freeBytes, device: await deviceRoom?.() };
  const placement = placeWeights(opened.plan, room, options.weightBudget);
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
    const info = {
      ...opened.info,
      fingerprint: opened.fingerprint(checksums),
      formerFingerprints: opened.formerFingerprints(checksums),
    };
    await budget.refresh();
    const engine = {
      ...nativeEngine(program, opened.plan),
      // The host must see each token whose n-grams it looks up, and each choice of experts that it reads.
      canRepeat: opened.plan.entries.main.lookBack === undefined && onDisk.size === 0,
      stepsAhead: stepsAhead?.(info),
      residentBytes: placement.residentBytes,
      cacheLayout: cacheLayout(release, opened.plan, checksums),
      adapt: variantLoader(program, opened, info.fingerprint),
    };
    return createModel(engine, info, opened.tokenizer, options.scheduler, budget);
  } catch (error) {
    await program.dispose();
    throw error;
  }
}

/** The fingerprint leaves out how a plan is written and any prediction head, both of which shape the cache. */
function cacheLayout(release: string, { entries, cacheGroups }: Plan, checksums: readonly bigint[]): string {
  const description = JSON.stringify([entries, cacheGroups, checksums.join()]);
  return `${release} ${createHash('sha256').update(description).digest('hex')}`;
}

/** To the addon a plan is an argument, but a size in it that is out of range came from the model. */
async function compile(
  device: NativeDevice,
  opened: OpenedModel,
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
  opened: OpenedModel,
  name: string,
  { signal, onProgress }: LoadOptions,
): Promise<bigint[]> {
  const { plan, info } = opened;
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
    onProgress?.({ stage: 'load', name, bytes, totalBytes: info.weightBytes });
    signal?.throwIfAborted();
  }
  await opened.checkUnchanged();
  return checksums;
}
