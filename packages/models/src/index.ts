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
export type { Family, LayerStack } from './architectures/parts/layer-stack';
export { ropeFrequencies, type RopeDefaults, type ScaledRope } from './architectures/parts/rope';
export { Transformer, type Surroundings } from './architectures/parts/transformer';
export { registerArchitecture } from './architectures/registry';
export { isDraftHead } from './draft-heads/find';
export type { Checkpoint, Tensor } from './files/checkpoint';
export { expandPath } from './files/paths';
export type { Settings } from './files/settings';
export type { BlockScales, StoredFormat, WeightFormat } from './files/tensor';
export { writeWhole } from './files/write';
export { listCachedModels, removeCachedModel, type CachedRepository } from './hub/inventory';
export { openModel, openPlan, type OpenedModel } from './open-model';
export type { PlanOutline } from './plan/build-plan';
export type { CacheGroup, CachePart, KvShape, StateShape } from './plan/cache-groups';
export { checkPlan } from './plan/check-plan';
export { PlanCutter, type LayerRange, type PlanPart } from './plan/cutter';
export type { DraftHead } from './plan/draft-head';
export type { WrittenOperation } from './plan/hidden-states';
export { buffersOf } from './plan/operation-fields';
export type {
  Activation,
  Affinity,
  Attention,
  Bidirectional,
  Concat,
  Convolve,
  Delay,
  Delta,
  Embed,
  Gate,
  Hadamard,
  Hebbian,
  Indexer,
  Mamba,
  Matmul,
  Mix,
  Narrow,
  Ngram,
  Norm,
  Operation,
  Phrase,
  Product,
  Rope,
  Route,
  Scale,
  Spread,
  Summary,
} from './plan/operations';
export type { Entry, EntryDraft, Plan, PlanDraft, Snapshot } from './plan/plan';
export { offloadable, type Offloadable } from './plan/offloadable';
export { vectorOf, totalWeightBytes, weightBytes, type Weight, type WeightSource } from './plan/weights';
export type { PredictionHead } from './plan/prediction-head';
export { resolveModel, type ResolveOptions } from './resolve';
export type { LowRankChange } from './variants/low-rank';
export type { Steering, VariantChanges, VariantReader } from './variants/read-variant';
export { quantizeModel, type QuantizeOptions } from './quantize/quantize-model';
