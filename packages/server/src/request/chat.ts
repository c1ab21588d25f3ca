import type { Message, ToolCall } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import * as z from 'zod';
import { invalidValue } from '../api-error';
import type { Limits } from '../limits';
import { checkDepth, checkSchemas } from './checks';
import { alternatives, answerSchema, freeObject, sharedFields, textParts } from './fields';

const unsupported = z.null('it is not supported, so leave it out').optional();
const functionType = z.literal('function', "only 'function' is supported");

/** Clients send back what they were given, with fields of their own, so those that a template cannot use are dropped. */
const message = z.object({
  role: z.enum(['system', 'developer', 'user', 'assistant', 'tool']),
  content: textParts('\n').nullish(),
  name: z.string().nullish(),
  reasoning_content: z.string().nullish(),
  tool_call_id: z.string().nullish(),
  tool_calls: z
    .array(
      z.object({
        id: z.string().optional(),
        type: functionType.optional(),
        function: z.object({ name: z.string(), arguments: z.string() }),
      }),
    )
    .nullish(),
  function_call: unsupported,
  audio: unsupported,
});

const tool = z.object({
  type: functionType,
  function: z.object({
    name: z.string().regex(/^[\w.-]{1,64}$/, 'expected up to 64 letters, digits, dots, dashes and underscores'),
    description: z.string().nullish(),
    parameters: freeObject.nullish(),
    strict: z.boolean().nullish(),
  }),
});

const toolChoice = z.union(
  [z.enum(['none', 'auto', 'required']), z.object({ type: functionType, function: z.object({ name: z.string() }) })],
  { error: "expected 'none', 'auto', 'required' or a function" },
);

export const chatFields = sharedFields.extend({
  messages: z.array(message).min(1),
  max_completion_tokens: z.int().min(0).optional(),
  logprobs: z.boolean().optional(),
  top_logprobs: alternatives.optional(),
  tools: z.array(tool).default([]),
  tool_choice: toolChoice.default('auto'),
  parallel_tool_calls: z.boolean().default(true),
  reasoning_effort: z.enum(['none', 'minimal', 'low', 'medium', 'high', 'xhigh']).optional(),
  modalities: z.array(z.literal('text', "only 'text' is supported")).optional(),
  chat_template_kwargs: freeObject.optional(),
});

export type ChatBody = z.output<typeof chatFields>;

export function checkChat(body: ChatBody, limits: Limits): void {
  const { tools, tool_choice: choice } = body;
  const parameters = tools.map((each, at) => [`tools[${at}].function.parameters`, each.function.parameters] as const);
  checkSchemas([['response_format', answerSchema(body)], ...parameters], limits);
  checkDepth('chat_template_kwargs', body.chat_template_kwargs, limits);
  if (body.top_logprobs && !body.logprobs) throw invalidValue('top_logprobs', 'needs logprobs to be true');
  const names = new Set(tools.map((each) => each.function.name));
  if (names.size < tools.length) throw invalidValue('tools', 'has two of one name: give each its own');
  if (typeof choice === 'object' ? !names.has(choice.function.name) : choice === 'required' && names.size === 0) {
    throw invalidValue('tool_choice', 'asks for a tool that is not in tools');
  }
}

export function readMessages({ messages }: ChatBody, limits: Limits): Message[] {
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

/** A call that was cut off or malformed comes back as it was sent. Templates take only an object, so it gets an empty one. */
function readArguments(param: string, text: string, limits: Limits): ToolCall['arguments'] {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return {};
  }
  if (!isRecord(value)) return {};
  checkDepth(param, value, limits);
  return value;
}
