/**
 * Runs models on an NVIDIA GPU, with the bits that the CPU backend gives. Importing it never fails.
 *
 * @example
 * ```ts
 * import { cuda } from '@tokenstep/backend-cuda';
 *
 * const model = await cuda({ device: 0 }).load('hf:HuggingFaceTB/SmolLM2-135M-Instruct', { quantize: 'q8_0' });
 * console.log(model.info);
 * await model.dispose();
 * ```
 *
 * @module @tokenstep/backend-cuda
 */
export { cuda, type CudaBackend } from './cuda';
export type { CudaDevice } from './device';
export { probeCuda, type CudaOptions, type CudaProbe } from './probe';
