export { typedError, type NativeBatch, type NativeChunk, type NativeDevice, type NativeProgram } from './addon';
export { loadModel } from './load-model';
export { requireAddon } from './require-addon';
