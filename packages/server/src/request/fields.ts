import { isRecord } from '@tokenstep/core/authoring';
import * as z from 'zod';

const MAX_STOPS = 16;
const MAX_STOP_LENGTH = 256;

/** Any object, passed on as it is. `checkSchemas` bounds its depth. */
export const freeObject = z.custom<Record<string, unknown>>(isRecord, 'expected an object');
/** A body may hold half a million, and a schema for each would hold up the event loop. */
export const tokens = z.custom<number[]>(
  (value) => Array.isArray(value) && value.every((token) => Number.isSafeInteger(token) && token >= 0),
  'expected an array of tokens',
);
export const alternatives = z.int().min(0).max(20);

/** A string, or parts that are all text, which are joined with `separator`. */
export function textParts(separator: string): z.ZodType<string> {
  return z
    .union([z.string(), z.array(z.object({ type: z.literal('text'), text: z.string() }))], {
      error: "expected a string or parts of type 'text', since no other kind is supported",
    })
    .transform((given) => (typeof given === 'string' ? given : given.map(({ text }) => text).join(separator)));
}

const stopString = z.string().min(1).max(MAX_STOP_LENGTH);
const penalty = z.number().min(-2).max(2);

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

/** What both kinds of completion take. A parameter that is not listed is refused, since it might matter. */
export const sharedFields = z.strictObject({
  model: z.string(),
  n: z.int().min(1).default(1),
  max_tokens: z.int().min(0).optional(),
  stop: z
    .union([stopString, z.array(stopString).max(MAX_STOPS)], {
      error: `expected up to ${MAX_STOPS} strings of 1 to ${MAX_STOP_LENGTH} characters`,
    })
    .optional(),
  stream: z.boolean().default(false),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).optional(),
  response_format: responseFormat.optional(),
  prediction: z.object({ type: z.literal('content'), content: textParts('') }).optional(),

  // OpenAI's seeds have 64 bits and a sign. Those that ours cannot hold wrap around.
  seed: z
    .number()
    .refine(Number.isInteger, 'expected an integer')
    .transform((seed) => Number(BigInt.asUintN(53, BigInt(seed))))
    .optional(),
  temperature: z.number().min(0).max(2).optional(),
  top_p: z.number().min(0).max(1).optional(),
  frequency_penalty: penalty.optional(),
  presence_penalty: penalty.optional(),
  logit_bias: biases.optional(),

  // Beyond OpenAI's.
  top_k: z.int().min(-1).optional(),
  min_p: z.number().min(0).max(1).optional(),
  repetition_penalty: z.number().positive().optional(),
  ignore_eos: z.boolean().optional(),
  return_timings: z.boolean().optional(),
  return_token_ids: z.boolean().optional(),
  resume: z.strictObject({ token_ids: tokens, system_fingerprint: z.string().optional() }).optional(),

  // These change no result, and are there for proxies and for `configure`.
  user: z.string().optional(),
  safety_identifier: z.string().optional(),
  prompt_cache_key: z.string().optional(),
  prompt_cache_retention: z.string().optional(),
  service_tier: z.string().optional(),
  metadata: freeObject.optional(),
  store: z.boolean().optional(),
});

export type SharedBody = z.output<typeof sharedFields>;

/** The schema that the answer must fit, if there is one. */
export function answerSchema({ response_format: format }: SharedBody): Record<string, unknown> | undefined {
  if (format?.type === 'json_schema') return format.json_schema.schema;
  return format?.type === 'json_object' ? { type: 'object' } : undefined;
}
