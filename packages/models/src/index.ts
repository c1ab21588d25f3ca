/**
 * Reads GGUF files and Hugging Face folders, from disk or from the hub, into a tokenizer and a plan for a backend.
 *
 * @example
 * ```ts
 * import { openModel } from '@tokenstep/models';
 *
 * const { tokenizer, info } = await openModel('hf:HuggingFaceTB/SmolLM2-135M-Instruct');
 * console.log(info.architecture, tokenizer.encode('Hello'));
 * ```
 *
 * @module @tokenstep/models
 */
export type { Tensor } from './files/checkpoint';
export type { WeightFormat } from './files/tensor';
export { openModel, resolveModel, type OpenedModel } from './open-model';
export { weightBytes } from './plan/plan';
export type { Attention, Embed, Entry, Matmul, Norm, Operation, Plan, Product, Rope, Weight } from './plan/plan';
