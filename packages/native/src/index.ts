export {
  callAddon,
  typedError,
  type NativeBatch,
  type NativeChunk,
  type NativeDevice,
  type NativeProgram,
} from './addon';
export { hostMemory } from './host-memory';
export { loadModel } from './load-model';
export type { Room } from './placement';
export { requireAddon } from './require-addon';
