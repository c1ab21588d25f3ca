import { TokenstepError, type LoadOptions, type Model } from '@tokenstep/core';
import { createModel, type CacheBudget } from '@tokenstep/core/authoring';
import { openModel, weightBytes, type OpenedModel, type Plan } from '@tokenstep/models';
import { callAddon, type NativeDevice, type NativeProgram } from './addon';
import { nativeEngine } from './engine';
import { variantLoader } from './variants';

/** `Backend.load` for a native device. A load that fails frees what it took. */
export async function loadModel(
  device: NativeDevice,
  budget: CacheBudget,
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
    const engine = { ...nativeEngine(program, opened.plan), adapt: variantLoader(program, opened, info.fingerprint) };
    return createModel(engine, info, opened.tokenizer, options.scheduler, budget);
  } catch (error) {
    await program.dispose();
    throw error;
  }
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
