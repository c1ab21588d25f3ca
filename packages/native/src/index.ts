export { callAddon, type NativeChunk, type NativeDevice, type NativePlan, type NativeProgram } from './addon';
export { loadModel } from './load-model';
