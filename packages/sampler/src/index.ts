/**
 * Samplers and logits processors. A sampled token is a pure function of the logits, the history and the seed.
 *
 * @example
 * ```ts
 * import { createSampler } from '@tokenstep/sampler';
 *
 * const sampler = createSampler({ temperature: 0.8, topK: 40, topP: 0.95, seed: 7 });
 * console.log(sampler.sample(Float32Array.of(1, 2, 3), []));
 * ```
 *
 * @module @tokenstep/sampler
 */
export { composeSampler, type DrawOptions, type SamplerState } from './compose';
export { createSampler } from './create-sampler';
export type { MirostatOptions } from './mirostat';
export { SAMPLER_OPTIONS, type SamplerOptions } from './options';
export type { Processor } from './processor';
export { dry, dryBreakers, type DryOptions } from './processors/dry';
export { allowedTokens, logitBias, minTokens } from './processors/masks';
export { noRepeatNgram, penalties, type HistorySpan, type PenaltyOptions } from './processors/repetition';
export { temperature } from './processors/temperature';
export { topK } from './processors/top-k';
export { withProcessor } from './with-processor';
export { minP, topNSigma, topP, typicalP, xtc, type XtcOptions } from './processors/truncation';
