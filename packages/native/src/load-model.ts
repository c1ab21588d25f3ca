import { createHash } from 'node:crypto';
import { TokenstepError, type LoadOptions, type Model } from '@tokenstep/core';
import { createModel, type CacheBudget } from '@tokenstep/core/authoring';
import { openModel, weightBytes, type OpenedModel, type Plan } from '@tokenstep/models';
import { callAddon, type NativeDevice, type NativeProgram } from './addon';
import { nativeEngine } from './engine';
import { variantLoader } from './variants';

/** What the models of one backend share. */
export interface NativeBackend {
  readonly device: NativeDevice;
  readonly budget: CacheBudget;
  /** Its package and version. */
  readonly release: string;
}

/** `Backend.load` for a native device. A load that fails frees what it took. */
export async function loadModel(
  { device, budget, release }: NativeBackend,
  source: string,
  options: LoadOptions = {},
): Promise<Model> {
  const opened = await openModel(source, options);
  const program = await compile(device, opened.plan, source);
  try {
    const checksums = await loadWeights(program, opened, source, options);
    const info = {
      ...opened.info,
      fingerprint: opened.fingerprint(checksums),
      formerFingerprints: opened.formerFingerprints(checksums),
    };
    await budget.refresh();
    const engine = {
      ...nativeEngine(program, opened.plan),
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
async function compile(device: NativeDevice, plan: Plan, source: string): Promise<NativeProgram> {
  try {
    return await callAddon(() => device.compile(plan));
  } catch (cause) {
    if (!(cause instanceof TokenstepError) || cause.code !== 'INVALID_ARGUMENT') throw cause;
    const message = `${source} is past a limit of the backend: use another model. ${cause.message}`;
    throw new TokenstepError('UNSUPPORTED_MODEL', message, { cause });
  }
}

/** One call for each weight, so that the steps of the backend's other models run in between. */
async function loadWeights(
  program: NativeProgram,
  opened: OpenedModel,
  name: string,
  { signal, onProgress }: LoadOptions,
): Promise<bigint[]> {
  const { plan, info } = opened;
  const checksums: bigint[] = [];
  let bytes = 0;
  for (const [index, weight] of plan.weights.entries()) {
    try {
      checksums.push(await callAddon(() => program.loadWeight(index)));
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
