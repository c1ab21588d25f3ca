import { TokenstepError, type ErrorCode } from '@tokenstep/core';
import type { ChunkDraw, ChunkState, ScanRequest } from '@tokenstep/core/authoring';
import type { Plan, Snapshot, VariantChanges } from '@tokenstep/models';

/** What `bindDevice` in cpp/binding/bind_device.cpp makes. */
export interface NativeDevice {
  /** The addon relies on the shapes that `checkPlan` has checked, and only that function makes a `Plan`. */
  compile(plan: Plan, offload?: Offload): Promise<NativeProgram>;
  /** What a device with memory of its own can still allocate. */
  freeBytes(): Promise<number | undefined>;
}

/** The weights that a program leaves in their files. */
export interface Offload {
  /** Their indices. `loadWeight` gives the checksum of one, and need not be called. */
  readonly onDisk: Int32Array;
  /** The host's memory for the experts among them. It is exceeded only for the experts of one layer. */
  readonly cacheBytes: number;
}

/** Calls take effect in the order in which they were made. */
export interface NativeProgram {
  readonly pageTokens: number;
  /** For each of the plan's cache groups that lives in pages. */
  readonly pageBytes: readonly number[];
  /** 0 for a plan without recurrent state. */
  readonly stateBytes: number;
  readonly journalRows: number;
  readonly batchRows: number;
  /** Resolves to a checksum of the weight as it was loaded. */
  loadWeight(weight: number): Promise<bigint>;
  run(batch: NativeBatch): Promise<NativeResult>;
  /** As `Engine.interrupt`. A GPU heeds it only in a batch that repeats. */
  interrupt(): void;
  freePages(group: number, pages: Int32Array): void;
  freeStates(states: Int32Array): void;
  /** A page of a group, or with no group a state, whose journal is zeros after `journalRows`. */
  readBlock(group: number | undefined, block: number, journalRows: number): Promise<Uint8Array>;
  writeBlock(group: number | undefined, block: number, bytes: Uint8Array): Promise<void>;
  /** Makes the variant if it is new. It takes at most 64 changes of each kind at a time. */
  addToVariant(variant: number, changes: VariantChanges): Promise<void>;
  freeVariant(variant: number): Promise<void> | undefined;
  dispose(): Promise<void>;
}

/** What an engine needs of a program whose weights are loaded. */
export type RunningProgram = Omit<NativeProgram, 'loadWeight' | 'readBlock' | 'writeBlock'>;

export interface NativeBatch {
  readonly entry: string;
  readonly chunks: readonly NativeChunk[];
  readonly repeat?: { readonly steps: number; readonly stopTokens: Int32Array };
  readonly timesOperations?: boolean;
}

export interface NativeChunk {
  readonly tokens: Int32Array;
  readonly position: number;
  readonly earlierTokens?: Int32Array;
  readonly variant?: number;
  /** For each of the entry's inputs, in order. */
  readonly inputs?: readonly (Float32Array | undefined)[];
  /** For each of the plan's cache groups that lives in pages. */
  readonly pages?: readonly NativePages[];
  readonly state?: ChunkState;
  readonly draw?: Omit<ChunkDraw, 'history'> & { readonly history: Int32Array };
  /** For the last rows. The addon fills `logits` from its own threads, so nothing else may hold them until it ends. */
  readonly outputs: readonly { readonly logits?: Float32Array; readonly scan?: ScanRequest }[];
  /** Each is of the chunk's last `rows` rows. */
  readonly snapshots?: readonly (Snapshot & { readonly rows: number })[];
}

export interface NativePages {
  readonly firstPage?: number;
  readonly pages: Int32Array;
  readonly copyFrom?: number;
}

export interface NativeResult {
  /** The scans that were asked for, step by step: mass, moment, the choice, then each candidate's token and logit. */
  readonly scans: Float64Array[];
  /** The snapshots that were asked for, each with its rows end to end. */
  readonly snapshots: Float32Array[];
  /** Host syncs; bytes and milliseconds to the device, then from it; the four `WeightReads`; and if asked for, each operation's time. */
  readonly work: Float64Array;
}

/** An addon's errors are plain ones with a `code`. */
export function typedError(error: unknown): TokenstepError {
  const { code = 'BACKEND_FAILED', message } = error as { code?: ErrorCode; message: string };
  return new TokenstepError(code, message, { cause: error });
}

/** Makes a call into the addon, and throws typed errors. */
export async function callAddon<T>(call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    throw typedError(error);
  }
}
