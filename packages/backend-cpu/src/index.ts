/**
 * Runs models on the CPU, with the same bits on every processor and for any number of threads.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 *
 * const model = await cpu({ threads: 2 }).load('hf:HuggingFaceTB/SmolLM2-135M-Instruct', { quantize: 'q8_0' });
 * console.log(model.info);
 * await model.dispose();
 * ```
 *
 * @module @tokenstep/backend-cpu
 */
export { cpu, supportedIsas, type CpuBackend, type CpuOptions } from './cpu';
export type { Isa } from './isa';
