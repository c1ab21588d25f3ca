// A request to /v1/responses.
import type { ChatRequest } from '@tokenstep/chat';
import * as z from 'zod';
import type { Limits } from '../limits';
import { checkDepth } from './checks';
import { generationFields } from './fields';
import { inputItems, readInput } from './responses-input';
import { readOffer, readVariables, thinkingOf, type Offer } from './turn';
import { effort, freeObject, functionFields, listOf, unsupported } from './values';

const SEND_INPUT = 'this server stores nothing, so send the whole conversation as input';
const NO_LOGPROBS = 'ask /v1/chat/completions for log-probabilities';

const functionType = z.literal('function', {
  error: ({ input }) =>
    `the tool type '${typeof input === 'string' ? input.slice(0, 100) : ''}' is not supported, so give a 'function' that you run yourself`,
});
const namedFunction = z.object({ type: functionType, name: z.string() });

const toolChoice = z.union(
  [
    z.enum(['none', 'auto', 'required']),
    namedFunction,
    z.object({ type: z.literal('allowed_tools'), mode: z.enum(['auto', 'required']), tools: listOf(namedFunction) }),
  ],
  { error: "expected 'none', 'auto', 'required', a function or allowed functions" },
);

const format = z.discriminatedUnion('type', [
  z.object({ type: z.literal(['text', 'json_object']) }),
  z.object({ type: z.literal('json_schema'), name: z.string().optional(), schema: freeObject }),
]);

export const responsesFields = generationFields.extend({
  // These come first, since a request that has one may lack its input.
  previous_response_id: unsupported(SEND_INPUT),
  conversation: unsupported(SEND_INPUT),
  prompt: unsupported('this server stores no prompts, so send instructions and input'),
  background: unsupported('wait for the response, or stream it', (value) => value === false),
  top_logprobs: unsupported(NO_LOGPROBS, (value) => value === 0),

  input: inputItems,
  instructions: z.string().optional(),
  max_output_tokens: z.int().min(0).optional(),
  tools: listOf(z.object({ type: functionType, ...functionFields.shape })).default([]),
  tool_choice: toolChoice.default('auto'),
  parallel_tool_calls: z.boolean().default(true),
  text: z.strictObject({ format: format.nullish(), verbosity: z.string().nullish() }).optional(),
  reasoning: z
    .strictObject({
      effort: effort.nullish(),
      summary: z.string().nullish(),
      generate_summary: z.string().nullish(),
      context: z.literal('auto', 'the chat template decides which thinking it keeps, so leave it out').nullish(),
    })
    .optional(),
  truncation: z.enum(['auto', 'disabled']).default('disabled'),
  include: listOf(z.string().refine((name) => name !== 'message.output_text.logprobs', NO_LOGPROBS)).default([]),
  chat_template_kwargs: freeObject.optional(),

  // These change no result. `max_tool_calls` counts only the calls of hosted tools.
  max_tool_calls: z.int().optional(),
  stream_options: z.object({}).optional(),
  client_metadata: freeObject.optional(),
});

export type ResponsesBody = z.output<typeof responsesFields>;

export function readResponses(body: ResponsesBody, limits: Limits): ChatRequest {
  // The response repeats it.
  checkDepth('metadata', body.metadata, limits);
  const offer: Offer = {
    tools: body.tools,
    toolParam: (index) => `tools[${index}].parameters`,
    ...readChoice(body),
    schema: ['text.format', schemaOf(body)],
  };
  const instructions = body.instructions ? [{ role: 'system', content: body.instructions }] : [];
  return {
    ...readOffer(offer, limits),
    messages: [...instructions, ...readInput(body.input, limits)],
    parallelCalls: body.parallel_tool_calls,
    thinking: thinkingOf(body.reasoning?.effort),
    chat: { variables: readVariables(body.chat_template_kwargs, limits) },
    maxTokens: body.max_output_tokens,
    dropTurns: body.truncation === 'auto' ? true : undefined,
  };
}

function readChoice({ tool_choice: choice }: ResponsesBody): Pick<Offer, 'toolChoice' | 'allowed'> {
  if (typeof choice === 'string') return { toolChoice: choice };
  if (choice.type === 'function') return { toolChoice: { name: choice.name } };
  return { toolChoice: choice.mode, allowed: choice.tools.map(({ name }) => name) };
}

function schemaOf({ text }: ResponsesBody): Record<string, unknown> | undefined {
  if (text?.format?.type === 'json_schema') return text.format.schema;
  return text?.format?.type === 'json_object' ? { type: 'object' } : undefined;
}
