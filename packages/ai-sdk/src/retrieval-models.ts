import type { SharedV3Warning } from '@ai-sdk/provider';
import { embed, rerank, type EmbedOptions, type Model, type RerankOptions } from '@tokenstep/core';
import type { CallOptions, NamedModel, SpecificationVersion } from './specification';
import { sharedWarnings } from './warnings';

/** The options of `embed`, such as `promptName` and `truncate`. */
export type EmbeddingSettings = Omit<EmbedOptions, 'signal' | 'onTokenCount'>;

/** The options of `rerank`, such as `truncate`. */
export type RerankingSettings = Omit<RerankOptions, 'signal' | 'onTokenCount'>;

/** What the SDK passes to an embedding model and to a reranking model alike. */
export type RetrievalCall = Pick<CallOptions, 'abortSignal' | 'headers' | 'providerOptions'>;

/** A model for the SDK's `embed` and `embedMany`. */
export interface TokenstepEmbeddingModel<Version extends SpecificationVersion = 'v3'> extends NamedModel<Version> {
  /** There is no limit, since the model packs any number of texts into batches itself. */
  readonly maxEmbeddingsPerCall: number;
  /** Calls at the same time share batches. */
  readonly supportsParallelCalls: boolean;
  /** Gives a vector for each text. */
  doEmbed(
    call: RetrievalCall & { values: string[] },
  ): Promise<{ embeddings: number[][]; usage: { tokens: number }; warnings: SharedV3Warning[] }>;
}

/** A model for the SDK's `rerank`. */
export interface TokenstepRerankingModel<Version extends SpecificationVersion = 'v3'> extends NamedModel<Version> {
  /** Gives the documents' indices, best first. The model reads a document that is an object as its JSON. */
  doRerank(
    call: RetrievalCall & { query: string; documents: { values: readonly (string | object)[] }; topN?: number },
  ): Promise<{ ranking: { index: number; relevanceScore: number }[]; warnings: SharedV3Warning[] }>;
}

export function embeddingModel<Version extends SpecificationVersion>(
  named: NamedModel<Version>,
  model: Model,
  settings: EmbeddingSettings,
): TokenstepEmbeddingModel<Version> {
  return {
    ...named,
    maxEmbeddingsPerCall: Infinity,
    supportsParallelCalls: true,
    async doEmbed(call) {
      const usage = { tokens: 0 };
      const onTokenCount = (count: number): void => void (usage.tokens = count);
      const vectors = await embed(model, call.values, { ...settings, signal: call.abortSignal, onTokenCount });
      return { embeddings: vectors.map((vector) => [...vector]), usage, warnings: sharedWarnings(call) };
    },
  };
}

export function rerankingModel<Version extends SpecificationVersion>(
  named: NamedModel<Version>,
  model: Model,
  settings: RerankingSettings,
): TokenstepRerankingModel<Version> {
  return {
    ...named,
    async doRerank(call) {
      const texts = call.documents.values.map((value) => (typeof value === 'string' ? value : JSON.stringify(value)));
      const scores = await rerank(model, call.query, texts, { ...settings, signal: call.abortSignal });
      const ranking = scores.map((relevanceScore, index) => ({ index, relevanceScore }));
      ranking.sort((a, b) => b.relevanceScore - a.relevanceScore);
      return { ranking: ranking.slice(0, call.topN), warnings: sharedWarnings(call) };
    },
  };
}
