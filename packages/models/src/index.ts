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
export type { Architecture, ArchitectureOptions, Blueprint, Operations } from './architectures/blueprint';
export { attention, type AttentionOptions } from './architectures/parts/attention';
export { experts } from './architectures/parts/experts';
export { feedForward, type FeedForwardOptions } from './architectures/parts/feed-forward';
export type { Layer, NormOptions, Shape } from './architectures/parts/layer';
export { ropeFrequencies, type RopeDefaults } from './architectures/parts/rope';
export { Transformer, type Family, type Surroundings } from './architectures/parts/transformer';
export { registerArchitecture } from './architectures/registry';
export type { Checkpoint, Tensor } from './files/checkpoint';
export { expandPath } from './files/paths';
export type { Settings } from './files/settings';
export type { WeightFormat } from './files/tensor';
export { writeWhole } from './files/write';
export { openModel, resolveModel, type OpenedModel } from './open-model';
export type { PlanOutline } from './plan/build-plan';
export { vectorOf, weightBytes } from './plan/plan';
export type {
  Activation,
  Attention,
  Concat,
  Convolve,
  Delay,
  Delta,
  Embed,
  Entry,
  Gate,
  Hadamard,
  Hebbian,
  Matmul,
  Mix,
  Norm,
  Operation,
  Plan,
  Product,
  Rope,
  Route,
  Weight,
  WeightSource,
} from './plan/plan';
export type { PredictionHead } from './plan/prediction-head';
export { quantizeModel, type QuantizeOptions } from './quantize/quantize-model';
