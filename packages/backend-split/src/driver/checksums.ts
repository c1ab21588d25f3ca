import { cpu } from '@tokenstep/backend-cpu';
import { checkPlan, type EntryDraft } from '@tokenstep/models';
import { loadProgram, type PlanInFiles, type ProgramOptions } from '@tokenstep/native';
import { deviceOf } from '../local-stage';

const DOES_NOTHING: EntryDraft = {
  inputs: { in: 1 },
  operations: [{ op: 'concat', inputs: ['in'], output: 'out' }],
  output: 'out',
};

/**
 * The checksums of a plan's weights, without holding those. It loads a plan that leaves them all on disk, so they are
 * cached like those of a model that is larger than memory.
 */
export async function readChecksums(
  files: PlanInFiles,
  source: string,
  options: ProgramOptions,
): Promise<readonly bigint[]> {
  const { weights } = files.plan;
  const plan = checkPlan({ weights, ropeTables: [], entries: { main: DOES_NOTHING } });
  const mayStay = (index: number): boolean => weights[index].kind !== 'vector' && !weights[index].contents;
  const placement = { onDisk: Int32Array.from(weights.keys()).filter(mayStay), cacheBytes: 0, residentBytes: 0 };
  const device = deviceOf('cpu', cpu({ threads: 1 }));
  const { program, checksums } = await loadProgram(device, { ...files, plan }, source, { ...options, placement });
  await program.dispose();
  return checksums;
}
