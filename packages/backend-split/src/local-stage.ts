import { TokenstepError, type Backend } from '@tokenstep/core';
import { hiddenStateName, invalidArgument } from '@tokenstep/core/authoring';
import type { Plan, Snapshot } from '@tokenstep/models';
import {
  callAddon,
  nativeOf,
  type LoadedProgram,
  type NativeBackend,
  type NativeChunk,
  type NativeProgram,
} from '@tokenstep/native';
import { version } from '../package.json';
import type { LoadedStage, Stage, StageBatch, StageChanges, StageChunk, StageResult } from './stage';

/** What is under `cpu()` or `cuda()`. */
export function deviceOf(name: string, backend: Backend): NativeBackend {
  const native = nativeOf(backend);
  if (!native) throw invalidArgument(name, 'made by cpu() or cuda()', backend);
  if (native.release.endsWith(`@${version}`)) return native;
  const problem = `${native.release} is of another release than @tokenstep/backend-split@${version}`;
  throw new TokenstepError('BACKEND_MISMATCH', `${problem}: install the same version of both.`);
}

/** Some layers on a device of this process. */
export class LocalStage implements Stage {
  readonly loaded: LoadedStage;
  private readonly program: NativeProgram;
  private lastEnd = 0;

  constructor(
    readonly plan: Plan,
    { program, checksums }: LoadedProgram,
  ) {
    this.program = program;
    this.loaded = { checksums, pageBytes: program.pageBytes, stateBytes: program.stateBytes };
  }

  get limits(): Pick<NativeProgram, 'batchRows' | 'journalRows' | 'pageTokens'> {
    return this.program;
  }

  async run({ chunks, timesOperations }: StageBatch): Promise<StageResult> {
    const carried = chunks.map(({ outputRows }) => new Float32Array(outputRows * this.outputWidth));
    const batch = {
      entry: 'main',
      chunks: chunks.map((chunk, index) => this.toNative(chunk, carried[index])),
      timesOperations,
    };
    const queued = performance.now();
    const { snapshots, work } = await callAddon(() => this.program.run(batch));
    const began = Math.max(queued, this.lastEnd);
    this.lastEnd = performance.now();
    return { carried, hidden: snapshots, work, busyMs: this.lastEnd - began };
  }

  free(group: number | undefined, numbers: Int32Array): void {
    if (group === undefined) this.program.freeStates(numbers);
    else this.program.freePages(group, numbers);
  }

  addToVariant(variant: number, changes: StageChanges): Promise<void> {
    const lowRanks = changes.lowRanks.map((change) => ({ ...change, matrix: '' }));
    const steerings = changes.steerings.map((steering) => ({ ...steering, ...this.pointOf(steering.layer) }));
    return callAddon(() => this.program.addToVariant(variant, { lowRanks, steerings }));
  }

  freeVariant(variant: number): Promise<void> {
    return callAddon(async () => this.program.freeVariant(variant));
  }

  dispose(): Promise<void> {
    return callAddon(() => this.program.dispose());
  }

  private get outputWidth(): number {
    return this.plan.buffers[this.plan.entries.main.output];
  }

  private pointOf(layer: number): Snapshot {
    return this.plan.entries.main.snapshots[hiddenStateName(layer)];
  }

  /** The program writes its output, as if that were logits, into the rows of `output`. */
  private toNative({ carried, outputRows, hidden, ...chunk }: StageChunk, output: Float32Array): NativeChunk {
    const width = this.outputWidth;
    return {
      ...chunk,
      inputs: [carried],
      outputs: Array.from({ length: outputRows }, (_, row) => ({
        logits: output.subarray(row * width, (row + 1) * width),
      })),
      snapshots: hidden.map(({ layer, rows }) => ({ ...this.pointOf(layer), rows })),
    };
  }
}
