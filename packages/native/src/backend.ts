import type { Backend, ModelInfo } from '@tokenstep/core';
import type { CacheBudget, MemoryReading } from '@tokenstep/core/authoring';
import type { NativeDevice } from './addon';
import type { Room } from './placement';

/** What the models of one backend share. */
export interface NativeBackend {
  readonly device: NativeDevice;
  readonly budget: CacheBudget;
  /** Its package and version. */
  readonly release: string;
  /** The memory that its weights and caches are in. */
  readonly readMemory: () => MemoryReading | Promise<MemoryReading>;
  /** Set for a device with memory of its own. */
  readonly deviceRoom?: () => Promise<Room['device']>;
  /** As `Engine.stepsAhead`. */
  readonly stepsAhead?: (info: ModelInfo) => number;
}

/** Symbol.for, since each package has its own copy of this one. */
const NATIVE = Symbol.for('tokenstep.native-backend');

/** Lets a backend be a stage of a split model. */
export function withNative<Given extends Backend>(backend: Given, native: NativeBackend): Given {
  return Object.defineProperty(backend, NATIVE, { value: native });
}

export function nativeOf(backend: unknown): NativeBackend | undefined {
  return (backend as { [NATIVE]?: NativeBackend } | undefined)?.[NATIVE];
}
