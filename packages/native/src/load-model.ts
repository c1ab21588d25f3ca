import { createHash } from 'node:crypto';
import type { LoadOptions, Model } from '@tokenstep/core';
import { createModel } from '@tokenstep/core/authoring';
import { openModel, type Plan } from '@tokenstep/models';
import type { NativeBackend } from './backend';
import { nativeEngine } from './engine';
import { loadProgram } from './load-program';
import { variantLoader } from './variants';

/** `Backend.load` for a native device. A load that fails frees what it took. */
export async function loadModel(backend: NativeBackend, source: string, options: LoadOptions = {}): Promise<Model> {
  const { budget, release, stepsAhead } = backend;
  const opened = await openModel(source, options);
  const { program, checksums, placement } = await loadProgram(backend, opened, source, options);
  try {
    const info = {
      ...opened.info,
      fingerprint: opened.fingerprint(checksums),
      formerFingerprints: opened.formerFingerprints(checksums),
    };
    await budget.refresh();
    const engine = {
      ...nativeEngine(program, opened.plan),
      // The host must see each token whose n-grams it looks up, and each choice of experts that it reads.
      canRepeat: opened.plan.entries.main.lookBack === undefined && placement.onDisk.length === 0,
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
