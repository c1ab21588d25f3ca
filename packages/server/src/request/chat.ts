import type { ChatRequest } from '@tokenstep/chat';
import type { Message } from '@tokenstep/core';
import * as z from 'zod';
import { invalidValue } from '../api-error';
import type { Limits } from '../limits';
import { answerGrammar, answerSchema, sharedFields, tokenLimit } from './fields';
import { readArguments, readOffer, readVariables, thinkingOf, type Offer } from './turn';
import { alternatives, effort, freeObject, functionFields, listOf, textParts, unsupported } from './values';

const functionType = z.literal('function', "only 'function' is supported");

/** Clients send back what they were given, with fields of their own, so those that a template cannot use are dropped. */
const message = z.object({
  role: z.enum(['system', 'developer', 'user', 'assistant', 'tool']),
  content: textParts('\n').nullish(),
  name: z.string().nullish(),
  reasoning_content: z.string().nullish(),
  tool_call_id: z.string().nullish(),
  tool_calls: listOf(
    z.object({
      id: z.string().optional(),
      type: functionType.optional(),
      function: z.object({ name: z.string(), arguments: z.string() }),
    }),
  ).nullish(),
  function_call: unsupported('use tool_calls'),
  audio: unsupported('leave it out'),
});

const namedFunction = z.object({ type: functionType, function: z.object({ name: z.string() }) });

const toolChoice = z.union(
  [
    z.enum(['none', 'auto', 'required']),
    namedFunction,
    z.object({
      type: z.literal('allowed_tools'),
      allowed_tools: z.object({ mode: z.enum(['auto', 'required']), tools: listOf(namedFunction) }),
    }),
  ],
  { error: "expected 'none', 'auto', 'required', a function or allowed functions" },
);

export const chatFields = sharedFields.extend({
  messages: listOf(message, { min: 1 }),
  max_completion_tokens: tokenLimit.optional(),
  logprobs: z.boolean().optional(),
  top_logprobs: alternatives.optional(),
  tools: listOf(z.object({ type: functionType, function: functionFields })).default([]),
  tool_choice: toolChoice.default('auto'),
  parallel_tool_calls: z.boolean().default(true),
  reasoning_effort: effort.optional(),
  modalities: listOf(z.literal('text', "only 'text' is supported")).optional(),
  // Only OpenAI's own models were trained to heed it.
  verbosity: z.string().optional(),
  chat_template_kwargs: freeObject.optional(),
  add_generation_prompt: z.boolean().optional(),
  continue_final_message: z.boolean().optional(),
});

type ChatBody = z.output<typeof chatFields>;

export function readChat(body: ChatBody, limits: Limits): ChatRequest {
  const { add_generation_prompt: addGenerationPrompt, continue_final_message: continueLastMessage } = body;
  if (body.top_logprobs && !body.logprobs) throw invalidValue('top_logprobs', 'needs logprobs to be true');
  if (addGenerationPrompt && continueLastMessage) {
    throw invalidValue('add_generation_prompt', 'cannot be true with continue_final_message: leave it out');
  }
  const offer: Offer = {
    tools: body.tools.map((tool) => tool.function),
    toolParam: (index) => `tools[${index}].function.parameters`,
    ...readChoice(body),
    schema: ['response_format', answerSchema(body)],
  };
  return {
    ...readOffer(offer, limits),
    messages: readMessages(body, limits),
    grammar: answerGrammar(body),
    parallelCalls: body.parallel_tool_calls,
    thinking: thinkingOf(body.reasoning_effort),
    chat: { variables: readVariables(body.chat_template_kwargs, limits), addGenerationPrompt, continueLastMessage },
    maxTokens: body.max_completion_tokens ?? body.max_tokens,
    logprobs: body.logprobs ? (body.top_logprobs ?? 0) : undefined,
  };
}

function readChoice({ tool_choice: choice }: ChatBody): Pick<Offer, 'toolChoice' | 'allowed'> {
  if (typeof choice === 'string') return { toolChoice: choice };
  if (choice.type === 'function') return { toolChoice: { name: choice.function.name } };
  const { mode, tools } = choice.allowed_tools;
  return { toolChoice: mode, allowed: tools.map((tool) => tool.function.name) };
}

function readMessages({ messages }: ChatBody, limits: Limits): Message[] {
  return messages.map((each, at) => {
    if (each.role !== 'assistant' && typeof each.content !== 'string') {
      throw invalidValue(`messages[${at}].content`, 'is required', 'missing_required_parameter');
    }
    return {
      role: each.role,
      content: each.content ?? '',
      name: each.name ?? undefined,
      thinking: each.reasoning_content ?? undefined,
      toolCallId: each.tool_call_id ?? undefined,
      toolCalls: each.tool_calls?.map(({ id, function: { name, arguments: text } }, index) => {
        const param = `messages[${at}].tool_calls[${index}].function.arguments`;
        return { id, name, arguments: readArguments(param, text, limits) };
      }),
    };
  });
}
