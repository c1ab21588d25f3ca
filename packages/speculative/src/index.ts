/**
 * Drafters, which make generation faster and never change a token. The interface, the acceptance rule, the decoder and
 * the length policies are declared in `@tokenstep/core`, whose loop uses them, and are exported here too.
 *
 * @example
 * ```ts
 * import { generate, type Model } from '@tokenstep/core';
 * import { lookupDrafter } from '@tokenstep/speculative';
 *
 * async function rewrite(model: Model, prompt: string): Promise<string> {
 *   const { text, speculation } = await generate(model, { prompt, maxTokens: 256, drafter: lookupDrafter() });
 *   console.log(speculation?.accepted, 'of', speculation?.drafted);
 *   return text;
 * }
 * ```
 *
 * @module @tokenstep/speculative
 */
export { acceptDraft, adaptiveLength, createDecoder, fixedLength } from '@tokenstep/core';
export type { Decoder, Drafter, DraftPolicy, DraftRequest, DraftSetup, SpeculationStatistics } from '@tokenstep/core';
export { chainDrafters } from './chain';
export { chooseDrafter } from './choose-drafter';
export { createCorpus, type Corpus, type CorpusMatch, type CorpusOptions } from './corpus';
export { lookupDrafter, type LookupOptions } from './lookup-drafter';
export { modelDrafter, type ModelDrafterOptions } from './model-drafter';
export { mtpDrafter, type MtpDrafterOptions } from './mtp-drafter';
