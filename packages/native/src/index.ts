export {
  callAddon,
  typedError,
  type NativeBatch,
  type NativeChunk,
  type NativeDevice,
  type NativePages,
  type NativeProgram,
  type NativeResult,
  type RunningProgram,
} from './addon';
export { nativeOf, withNative, type NativeBackend } from './backend';
export { nativeEngine } from './engine';
export { hostMemory } from './host-memory';
export { loadModel } from './load-model';
export { loadProgram, type LoadedProgram, type PlanInFiles, type ProgramOptions } from './load-program';
export type { Room } from './placement';
export { requireAddon } from './require-addon';
export { variantLoader } from './variants';
export { WORK_COUNTERS } from './work';
