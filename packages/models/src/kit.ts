/**
 * The parts that architectures are made of. The built-in families use nothing else.
 *
 * @example
 * ```ts
 * import { attention, feedForward, registerArchitecture, Transformer } from '@tokenstep/models/kit';
 *
 * // A Qwen2 whose files have another name for one of its norms.
 * const tensors = { feedForwardNorm: { gguf: 'ffn_norm', folder: 'pre_mlp_norm' } };
 *
 * registerArchitecture('mine', (checkpoint) =>
 *   new Transformer(checkpoint, { tensors }).blueprint((layer) => layer.preNorm(attention(layer), feedForward(layer))),
 * );
 * ```
 *
 * @module @tokenstep/models/kit
 */
export type { Architecture, ArchitectureOptions, Blueprint, Operations } from './architectures/blueprint';
export { registerArchitecture } from './architectures/registry';

// A model's files, and its tensors and settings by role.
export { USUAL_SETTINGS, USUAL_TENSORS } from './architectures/parts/names';
export type { Names, NameTable, SettingRole, TensorRole } from './architectures/parts/names';
export { SettingsByRole } from './architectures/parts/settings-by-role';
export { TensorsByRole, type Named } from './architectures/parts/tensors-by-role';
export { invalidModel, unsupportedModel } from './errors';
export type { Checkpoint, Tensor } from './files/checkpoint';
export { isIndex, isText, type Settings } from './files/settings';

// The frame of a model, and the parts of a layer.
export { attention, type AttentionOptions } from './architectures/parts/attention';
export { deltaNet, type DeltaNetOptions } from './architectures/parts/delta-net';
export { chosenExperts, experts, sharedExpert, type ExpertOptions } from './architectures/parts/experts';
export { feedForward, type FeedForwardOptions } from './architectures/parts/feed-forward';
export { indexer } from './architectures/parts/indexer';
export { latentAttention } from './architectures/parts/latent-attention';
export type { Layer, NormOptions, Shape } from './architectures/parts/layer';
export { countedHeadLayers, LayerStack, type Family } from './architectures/parts/layer-stack';
export { mamba } from './architectures/parts/mamba';
export { ngramEmbedding } from './architectures/parts/ngram-embedding';
export { repeatLayer } from './architectures/parts/repeat-layer';
export { expertCount, router, sigmoidRouting, type Routing, type RoutingDefaults } from './architectures/parts/router';
export { isSlidingLayer, slidingWindow } from './architectures/parts/sliding-window';
export { Streams } from './architectures/parts/streams';
export { summaryMemory } from './architectures/parts/summary-memory';
export { tokenTypes } from './architectures/parts/token-types';
export { outputMatrix, Transformer, withRopeScales, type Surroundings } from './architectures/parts/transformer';

// What a draft head needs besides.
export { draftAttention, type DraftAttention } from './architectures/parts/draft-attention';
export type { DraftTarget } from './architectures/parts/draft-target';
export { readTokenOffsets } from './architectures/parts/token-offsets';
export type { DraftHead } from './plan/draft-head';

// Rotary position embeddings.
export { readLongRope, type LongRope } from './architectures/parts/long-rope';
export {
  globalAndLocalRopes,
  llamaRopePairs,
  plainFrequencies,
  readRope,
  ropeFrequencies,
  ropeSection,
  rotatedSize,
  type RopeDefaults,
  type RopeKind,
  type ScaledRope,
} from './architectures/parts/rope';

// Weights that are rearranged or computed.
export { exp, log } from '@tokenstep/core';
export {
  gather,
  partsOfHeads,
  someOutputs,
  someRows,
  stack,
  transposed,
  unzip,
  type Linear,
} from './architectures/parts/views';
export { vectorOf } from './plan/weights';

// What operations that are written by hand need.
export { asLayer, type WrittenOperation } from './plan/hidden-states';
export type { Norm, Operation, Product } from './plan/operations';
export type { WeightSource } from './plan/weights';
export type { PredictionHead } from './plan/prediction-head';
