import { TokenstepError, type ErrorCode } from '@tokenstep/core';
import type { ChunkState, ScanRequest } from '@tokenstep/core/authoring';
import type { Plan } from '@tokenstep/models';

/** What `bindDevice` in cpp/binding/bind_device.cpp makes. */
export interface NativeDevice {
  compile(plan: Plan): Promise<NativeProgram>;
  /** What a device with memory of its own can still allocate. Undefined while it has no program. */
  freeBytes(): Promise<number | undefined> | undefined;
}

/** Calls take effect in the order in which they were made. */
export interface NativeProgram {
  readonly pageTokens: number;
  readonly pageBytes: number;
  /** 0 for a plan without recurrent state. */
  readonly stateBytes: number;
  readonly journalRows: number;
  readonly batchRows: number;
  /** Resolves to a checksum of the weight as it was loaded. */
  loadWeight(weight: number): Promise<bigint>;
  run(entry: string, chunks: readonly NativeChunk[], timesOperations?: boolean): Promise<NativeResult>;
  /** As `Engine.runGreedy`. The scans are those of the first step, then those of the second, and so on. */
  runGreedy(
    entry: string,
    chunks: readonly NativeChunk[],
    steps: number,
    stopTokens: Int32Array,
    timesOperations?: boolean,
  ): Promise<NativeResult>;
  /** As `Engine.interrupt`. Only the CPU heeds it. */
  interrupt(): void;
  freePages(pages: Int32Array): void;
  freeStates(states: Int32Array): void;
  dispose(): Promise<void>;
}

export interface NativeResult {
  /** The scans that were asked for, in order: mass, moment, then each candidate's token and logit. */
  readonly scans: Float64Array[];
  /** Host syncs; bytes and milliseconds to the device, then from it; and if asked for, each operation's time. */
  readonly work: Float64Array;
}

export interface NativeChunk {
  readonly tokens: Int32Array;
  readonly position: number;
  readonly pages: Int32Array;
  readonly copyFrom?: number;
  readonly state?: ChunkState;
  /** The addon fills `logits` from its own threads, so nothing else may hold them until the run ends. */
  readonly outputs: readonly { readonly logits?: Float32Array; readonly scan?: ScanRequest }[];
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
