// A request to Anthropic's /v1/messages.
import type { ChatRequest, Thinking } from '@tokenstep/chat';
import type { Message } from '@tokenstep/core';
import * as z from 'zod';
import type { Limits } from '../limits';
import { unpack } from '../packed';
import { checkDepth } from './checks';
import { Conversation } from './conversation';
import { generationFields } from './fields';
import { readOffer, readVariables, thinkingOf, type Offer } from './turn';
import { effort, freeObject, listOf, stopStrings, stringOr, textParts, toolName, unsupported } from './values';

const textBlock = z.object({ type: z.literal('text'), text: z.string() });
const resultBlock = z.object({
  type: z.literal('tool_result'),
  tool_use_id: z.string(),
  content: textParts('\n').nullish(),
});
const assistantBlocks = [
  z.object({ type: z.literal('thinking'), thinking: z.string(), signature: z.string().nullish() }),
  z.object({ type: z.literal('redacted_thinking') }),
  z.object({ type: z.literal('tool_use'), id: z.string(), name: z.string(), input: freeObject }),
] as const;

function contentOf<Block>(block: z.ZodType<Block>): z.ZodType<Block[]> {
  return stringOr(listOf(block), (text) => ({ type: 'text', text }));
}

const only = (types: string): { error: string } => ({ error: `expected ${types}, since no other kind is supported` });

const message = z.discriminatedUnion('role', [
  z.object({
    role: z.literal(['user', 'system']),
    content: contentOf(z.discriminatedUnion('type', [textBlock, resultBlock], only("'text' or 'tool_result'"))),
  }),
  z.object({
    role: z.literal('assistant'),
    content: contentOf(
      z.discriminatedUnion('type', [textBlock, ...assistantBlocks], only("'text', 'thinking' or 'tool_use'")),
    ),
  }),
]);

const tool = z.object({
  type: z.literal('custom', "Anthropic's own tools are not supported, so give one with an input_schema").nullish(),
  name: toolName,
  description: z.string().nullish(),
  input_schema: freeObject,
  strict: z.boolean().nullish(),
  input_examples: unsupported('put the examples in the description'),
});

const oneCall = { disable_parallel_tool_use: z.boolean().nullish() };
const toolChoice = z.discriminatedUnion('type', [
  z.object({ type: z.literal(['auto', 'any', 'none']), ...oneCall }),
  z.object({ type: z.literal('tool'), name: z.string(), ...oneCall }),
]);

const display = z.enum(['summarized', 'omitted']).nullish();
const thinking = z.discriminatedUnion('type', [
  z.object({ type: z.literal('enabled'), budget_tokens: z.int().min(0), display }),
  z.object({ type: z.literal(['adaptive', 'disabled']), display }),
]);

const format = z.object({ type: z.literal('json_schema'), schema: freeObject });

/** Coding agents send this edit, which clears nothing. */
const keepsEverything = z.object({
  edits: listOf(z.object({ type: z.string().startsWith('clear_thinking_'), keep: z.literal('all') })).optional(),
});

export const messagesFields = generationFields.extend({
  thread: unsupported('this server stores nothing, so send the whole conversation as messages'),
  messages: listOf(message, { min: 1 }),
  system: textParts('\n').optional(),
  max_tokens: z.int().min(0).optional(),
  stop_sequences: stopStrings.optional(),
  tools: listOf(tool).default([]),
  tool_choice: toolChoice.default({ type: 'auto' }),
  thinking: thinking.optional(),
  output_config: z.strictObject({ effort: effort.nullish(), format: format.nullish() }).optional(),
  output_format: format.optional(),
  context_management: unsupported('shorten the messages yourself', (value) => keepsEverything.safeParse(value).success),
  chat_template_kwargs: freeObject.optional(),

  // These change no result.
  cache_control: freeObject.optional(),
  inference_geo: z.string().optional(),
  speed: z.string().optional(),
});

export type MessagesBody = z.output<typeof messagesFields>;

export function readMessages(body: MessagesBody, limits: Limits): ChatRequest {
  const offer: Offer = {
    tools: body.tools.map(({ input_schema: parameters, ...rest }) => ({ ...rest, parameters })),
    toolParam: (index) => `tools[${index}].input_schema`,
    toolChoice: readChoice(body),
    schema: ['output_config.format', (body.output_config?.format ?? body.output_format)?.schema],
  };
  const messages = readTurns(body, limits);
  const last = messages.at(-1);
  return {
    ...readOffer(offer, limits),
    messages,
    parallelCalls: !body.tool_choice.disable_parallel_tool_use,
    thinking: readThinking(body),
    chat: {
      variables: readVariables(body.chat_template_kwargs, limits),
      // In this API, an assistant's message at the end is the beginning of the answer.
      continueLastMessage: last?.role === 'assistant' && !last.toolCalls,
    },
    maxTokens: body.max_tokens,
  };
}

function readChoice({ tool_choice: choice }: MessagesBody): Offer['toolChoice'] {
  if (choice.type === 'tool') return { name: choice.name };
  return choice.type === 'any' ? 'required' : choice.type;
}

function readThinking({ thinking: given, output_config: config }: MessagesBody): Thinking | undefined {
  if (given?.type === 'disabled') return false;
  if (given?.type === 'enabled') return { budget: given.budget_tokens };
  return thinkingOf(config?.effort) ?? (given ? true : undefined);
}

function readTurns({ system, messages }: MessagesBody, limits: Limits): Message[] {
  const conversation = new Conversation(true);
  if (system) conversation.say('system', system);
  for (const [at, { role, content }] of messages.entries()) {
    for (const [index, block] of content.entries()) {
      if (block.type === 'text') conversation.say(role, block.text);
      else if (block.type === 'thinking') conversation.think(block.thinking || (unpack(block.signature ?? '') ?? ''));
      else if (block.type === 'tool_result') conversation.answerCall(block.tool_use_id, block.content ?? '');
      else if (block.type === 'tool_use') {
        checkDepth(`messages[${at}].content[${index}].input`, block.input, limits);
        conversation.call({ id: block.id, name: block.name, arguments: block.input });
      }
    }
  }
  return conversation.messages;
}
