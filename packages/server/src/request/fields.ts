import { isRecord } from '@tokenstep/core/authoring';
import type { GrammarSource } from '@tokenstep/grammar';
import * as z from 'zod';
import { invalidValue } from '../api-error';
import { freeObject, listOf, stopStrings, textParts, tokens } from './values';

const penalty = z.number().min(-2).max(2);
const share = z.number().min(0).max(1);
/** A number of tokens, or -1 for no limit. */
const span = z.int().min(-1);
/** Each step's work grows with the length of the runs of tokens that are compared. */
const MAX_RUN = 256;

/** One check for all of them, as for tokens. */
const biases = z.custom<Record<string, number>>((value) => {
  const isBias = (bias: unknown): boolean => typeof bias === 'number' && Math.abs(bias) <= 100;
  return isRecord(value) && Object.keys(value).every((token) => /^\d{1,9}$/.test(token) && isBias(value[token]));
}, 'expected tokens, each with a number from -100 to 100');

const responseFormat = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('text') }),
  z.strictObject({ type: z.literal('json_object') }),
  z.strictObject({ type: z.literal('json_schema'), json_schema: z.object({ schema: freeObject }) }),
]);

/** What every route that generates takes. A parameter that is not listed is refused, since it might matter. */
export const generationFields = z.strictObject({
  model: z.string(),
  stream: z.boolean().default(false),

  // OpenAI's seeds have 64 bits and a sign. Those that ours cannot hold wrap around.
  seed: z
    .number()
    .refine(Number.isInteger, 'expected an integer')
    .transform((seed) => Number(BigInt.asUintN(53, BigInt(seed))))
    .optional(),
  temperature: z.number().min(0).max(2).optional(),
  top_p: share.optional(),
  frequency_penalty: penalty.optional(),
  presence_penalty: penalty.optional(),
  logit_bias: biases.optional(),

  // These have the names that vLLM, llama.cpp and transformers give them.
  top_k: z.int().min(-1).optional(),
  min_p: share.optional(),
  typical_p: share.optional(),
  top_n_sigma: z.number().optional(),
  repetition_penalty: z.number().positive().optional(),
  repeat_penalty: z.number().positive().optional(),
  repeat_last_n: span.optional(),
  no_repeat_ngram_size: z.int().min(0).max(MAX_RUN).optional(),
  dry_multiplier: z.number().min(0).optional(),
  dry_base: z.number().min(1).optional(),
  dry_allowed_length: z.int().min(1).max(MAX_RUN).optional(),
  dry_penalty_last_n: span.optional(),
  dry_sequence_breakers: listOf(z.string().min(1), { max: 16 }).optional(),
  xtc_probability: share.optional(),
  xtc_threshold: share.optional(),
  mirostat: z.literal([0, 2], 'expected 0 or 2, since Mirostat 1 is not supported').optional(),
  mirostat_tau: z.number().min(0).optional(),
  mirostat_eta: z.number().min(0).optional(),
  allowed_token_ids: tokens.refine((all) => all.length > 0, 'expected at least one token').optional(),
  stop_token_ids: listOf(z.int().min(0), { max: 256 }).optional(),
  min_tokens: z.int().min(0).optional(),
  ignore_eos: z.boolean().optional(),

  // These change no result, and are there for proxies and for `configure`.
  user: z.string().optional(),
  safety_identifier: z.string().optional(),
  prompt_cache_key: z.string().optional(),
  prompt_cache_retention: z.string().optional(),
  prompt_cache_options: freeObject.optional(),
  cache_prompt: z.boolean().optional(),
  service_tier: z.string().optional(),
  metadata: freeObject.optional(),
  store: z.boolean().optional(),
});

export const tokenLimit = span.transform((count) => (count === -1 ? Infinity : count));

/** What both kinds of completion take. The other routes that generate translate their own parameters into these. */
export const sharedFields = generationFields.extend({
  n: z.int().min(1).default(1),
  max_tokens: tokenLimit.optional(),
  stop: stopStrings.optional(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).optional(),
  response_format: responseFormat.optional(),
  prediction: z.object({ type: z.literal('content'), content: textParts('') }).optional(),

  // Beyond OpenAI's.
  grammar: z.string().optional(),
  return_timings: z.boolean().optional(),
  return_token_ids: z.boolean().optional(),
  resume: z.strictObject({ token_ids: tokens, system_fingerprint: z.string().optional() }).optional(),
});

export type SharedBody = z.output<typeof sharedFields>;

/** The schema that the answer must fit, if there is one. */
export function answerSchema({ response_format: format }: SharedBody): Record<string, unknown> | undefined {
  if (format?.type === 'json_schema') return format.json_schema.schema;
  return format?.type === 'json_object' ? { type: 'object' } : undefined;
}

/** The GBNF grammar that the answer must fit, if there is one. llama.cpp's clients send an empty one for none. */
export function answerGrammar(body: SharedBody): GrammarSource | undefined {
  if (!body.grammar) return undefined;
  if (answerSchema(body)) throw invalidValue('grammar', 'cannot be given with response_format: leave one out');
  return { gbnf: body.grammar };
}
