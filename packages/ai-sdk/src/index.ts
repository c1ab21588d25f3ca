/**
 * A provider for the Vercel AI SDK, whose models run in this process.
 *
 * @example
 * ```ts
 * import { createTokenstep } from '@tokenstep/ai-sdk';
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { generateText } from 'ai';
 *
 * const smol = await cpu().load('hf:HuggingFaceTB/SmolLM2-135M-Instruct');
 * const tokenstep = createTokenstep({ models: { smol } });
 * const { text } = await generateText({ model: tokenstep('smol'), prompt: 'What is the capital of France?' });
 * console.log(text);
 * ```
 *
 * @module @tokenstep/ai-sdk
 */
export { createTokenstep, type TokenstepProvider, type TokenstepProviderOptions } from './provider';
export type { ModelSettings } from './request';
export type {
  EmbeddingSettings,
  RerankingSettings,
  RetrievalCall,
  TokenstepEmbeddingModel,
  TokenstepRerankingModel,
} from './retrieval-models';
export type {
  CallOptions,
  Content,
  Finish,
  NamedModel,
  PromptMessage,
  PromptPart,
  SpecificationVersion,
  StreamPart,
  TokenstepLanguageModel,
  ToolOutput,
} from './specification';
