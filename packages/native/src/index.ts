export type { NativeChunk, NativeDevice, NativeProgram } from './addon';
export { loadModel } from './load-model';
export { requireAddon } from './require-addon';
