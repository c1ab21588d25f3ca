// What a driver needs of a stage, which is in its own process or in another.
import { createHash } from 'node:crypto';
import type { CacheGroup, LowRankChange, Plan, Steering } from '@tokenstep/models';
import type { NativeChunk } from '@tokenstep/native';

/** Calls take effect in the order in which they were made, and batches that succeed end in that order too. */
export interface Stage {
  readonly loaded: LoadedStage;
  run(batch: StageBatch): Promise<StageResult>;
  /** Pages of a group, or with no group states. */
  free(group: number | undefined, numbers: Int32Array): void;
  addToVariant(variant: number, changes: StageChanges): Promise<void>;
  freeVariant(variant: number): Promise<void>;
  dispose(): Promise<void>;
}

/** What is known of a stage once it has loaded its weights. */
export interface LoadedStage {
  readonly checksums: readonly bigint[];
  /** For each of its own groups of pages. */
  readonly pageBytes: readonly number[];
  readonly stateBytes: number;
}

export interface StageBatch {
  readonly chunks: readonly StageChunk[];
  readonly timesOperations?: boolean;
}

export interface StageChunk extends Pick<
  NativeChunk,
  'tokens' | 'position' | 'earlierTokens' | 'variant' | 'pages' | 'state'
> {
  /** What the stage before gave, for every row. */
  readonly carried?: Float32Array;
  /** How many of the last rows are carried on. */
  readonly outputRows: number;
  /** The hidden states that are wanted of the last rows. */
  readonly hidden: readonly { readonly layer: number; readonly rows: number }[];
}

export interface StageResult {
  /** For each chunk. */
  readonly carried: readonly Float32Array[];
  /** For each hidden state that each chunk wants. */
  readonly hidden: readonly Float32Array[];
  /** As `NativeResult.work`. */
  readonly work: Float64Array;
  /** How long it computed, without any wait for the batch before. */
  readonly busyMs: number;
}

/** Weights are numbered as in the stage's own plan. */
export interface StageChanges {
  readonly lowRanks: readonly Omit<LowRankChange, 'matrix'>[];
  readonly steerings: readonly Pick<Steering, 'layer' | 'vector'>[];
}

/** The same for plans that compute the same from equal weights, wherever their files are. */
export function planHash({ weights, ropeTables, entries, cacheGroups }: Plan): string {
  const shapes = weights.map(({ format, loadAs = format, kind, rows, columns }) => [loadAs, kind, rows, columns]);
  const description = [shapes, ropeTables, entries.main.inputs, entries.main.operations, cacheGroups];
  return createHash('sha256').update(JSON.stringify(description)).digest('hex');
}

/** The groups that a chunk has a list of pages for, in the order of those lists. */
export function pagedGroups({ cacheGroups }: Plan): CacheGroup[] {
  return cacheGroups.filter(({ kind }) => kind !== 'state');
}
