// /v1/embeddings as OpenAI has it, and /v1/rerank as Cohere, Jina and vLLM have it.
import { embed, rerank, TokenstepError, type RetrievalOptions } from '@tokenstep/core';
import * as z from 'zod';
import { invalidValue, wrongKindOfModel } from '../api-error';
import type { RequestSettings } from '../configure';
import { serveJson } from '../generation/admit';
import type { Job, NamesModel, Service } from '../generation/job';
import { readBody } from '../request/body';
import { listOf, stringOr } from '../request/values';
import { LazyArray } from '../response/json-parts';

const MAX_TEXTS = 4096;

const retrievalFields = z.strictObject({
  model: z.string(),
  truncate: z.boolean().optional(),
  user: z.string().optional(),
});

/** Python's LangChain sends OpenAI's tokens by default. Another vocabulary would read them as other text. */
const text = z.string('expected text and not tokens (in LangChain, set check_embedding_ctx_length to False)');

const embeddingFields = retrievalFields.extend({
  input: stringOr(listOf(text, { min: 1, max: MAX_TEXTS }), (one) => one),
  encoding_format: z.enum(['float', 'base64']).default('float'),
  dimensions: z.int().optional(),
  prompt_name: z.string().optional(),
});

const document = z.union([z.string(), z.object({ text: z.string() }).transform((given) => given.text)]);

const rerankFields = retrievalFields.extend({
  query: z.string(),
  documents: listOf(document, { max: MAX_TEXTS }),
  top_n: z.int().min(0).optional(),
  return_documents: z.boolean().default(true),
});

export async function embeddings(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, embeddingFields);
  return serveJson(service, request, body, async (job, settings) => {
    const { hiddenSize, retrieval } = job.model.info;
    if (!retrieval?.pooling || retrieval.refusal) throw wrongKindOfModel('is not an embedding model');
    if ((body.dimensions ?? hiddenSize) !== hiddenSize)
      throw invalidValue('dimensions', `can only be the model's ${hiddenSize}: leave it out`, 'unsupported_parameter');

    const { result: vectors, usage } = await measured(job, settings, 'input', (options) =>
      embed(job.model, body.input, { ...options, promptName: body.prompt_name }),
    );
    const item = (index: number): object => {
      const { buffer, byteOffset, byteLength } = vectors[index];
      const isBase64 = body.encoding_format === 'base64';
      const embedding = isBase64 ? Buffer.from(buffer, byteOffset, byteLength).toString('base64') : [...vectors[index]];
      return { object: 'embedding', index, embedding };
    };
    return { object: 'list', model: body.model, data: new LazyArray(vectors.length, item), usage };
  });
}

export async function rerankDocuments(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, rerankFields);
  return serveJson(service, request, body, async (job, settings) => {
    const { query, documents } = body;
    if (!job.model.info.retrieval?.scores) throw wrongKindOfModel('is not a cross-encoder');
    const { result: scores, usage } = await measured(job, settings, 'documents', (options) =>
      rerank(job.model, query, documents, { ...options, scores: 'sigmoid' }),
    );
    // As in vLLM, a `top_n` of 0 means all.
    const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, body.top_n || undefined);
    const item = (rank: number): object => {
      const index = best[rank];
      const shown = body.return_documents ? { text: documents[index] } : undefined;
      return { index, relevance_score: scores[index], document: shown };
    };
    return { id: job.id, model: body.model, results: new LazyArray(best.length, item), usage };
  });
}

/** Runs `embed` or `rerank` with the request's options, and counts its tokens. */
async function measured<Result>(
  { body, signal }: Job<NamesModel & { truncate?: boolean }>,
  { priority }: RequestSettings,
  param: string,
  work: (options: RetrievalOptions) => Promise<Result>,
): Promise<{ result: Result; usage: object }> {
  let tokens = 0;
  try {
    const result = await work({ truncate: body.truncate, priority, signal, onTokenCount: (count) => (tokens = count) });
    return { result, usage: { prompt_tokens: tokens, total_tokens: tokens } };
  } catch (error) {
    if (!(error instanceof TokenstepError && error.code === 'CONTEXT_OVERFLOW')) throw error;
    throw invalidValue(param, `is too long. ${error.message.replace(/\.$/, '')}`, 'context_length_exceeded');
  }
}
