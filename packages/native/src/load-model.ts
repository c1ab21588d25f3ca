import type { LoadOptions, Model } from '@tokenstep/core';
import { createModel } from '@tokenstep/core/authoring';
import { openModel, weightBytes, type OpenedModel } from '@tokenstep/models';
import { callAddon, type NativeDevice, type NativeProgram } from './addon';
import { nativeEngine } from './engine';

/** `Backend.load` for a native device. A load that fails frees what it took. */
export async function loadModel(device: NativeDevice, source: string, options: LoadOptions = {}): Promise<Model> {
  const opened = await openModel(source, options);
  const program = await callAddon(() => device.compile(opened.plan));
  try {
    const checksums = await loadWeights(program, opened, source, options);
    const info = { ...opened.info, fingerprint: opened.fingerprint(checksums) };
    return createModel(nativeEngine(program, opened.plan, info.vocabSize), info, opened.tokenizer, options.scheduler);
  } catch (error) {
    await program.dispose();
    throw error;
  }
}

/** One call for each weight, so that the steps of the backend's other models run in between. */
async function loadWeights(
  program: NativeProgram,
  { plan, info }: OpenedModel,
  name: string,
  { signal, onProgress }: LoadOptions,
): Promise<bigint[]> {
  const checksums: bigint[] = [];
  let bytes = 0;
  for (const [index, weight] of plan.weights.entries()) {
    checksums.push(await callAddon(() => program.loadWeight(index)));
    bytes += weightBytes(weight);
    onProgress?.({ stage: 'load', name, bytes, totalBytes: info.weightBytes });
    signal?.throwIfAborted();
  }
  return checksums;
}
