// The `input` of a request to /v1/responses.
import type { Message } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import * as z from 'zod';
import { invalidValue, type ApiError } from '../api-error';
import type { Limits } from '../limits';
import { unpack } from '../packed';
import { Conversation } from './conversation';
import { readArguments } from './turn';
import { listOf, stringOr, textParts, unsupported } from './values';

const text = textParts('\n', ['input_text', 'output_text', 'text']);
const message = z.object({
  type: z.literal('message'),
  role: z.enum(['system', 'developer', 'user', 'assistant']),
  content: text,
});
const reasoning = z.object({
  type: z.literal('reasoning'),
  summary: textParts('\n', ['summary_text']).nullish(),
  content: textParts('\n', ['reasoning_text', 'text']).nullish(),
  encrypted_content: z.string().nullish(),
});
const call = z.object({
  type: z.literal('function_call'),
  call_id: z.string(),
  name: z.string(),
  arguments: z.string(),
  namespace: unsupported('give each function a name of its own'),
});
const result = z.object({ type: z.literal('function_call_output'), call_id: z.string(), output: text });
const reference = z.object({ type: z.literal('item_reference'), id: z.string() });

const item = z.discriminatedUnion('type', [message, reasoning, call, result, reference], {
  error: "expected 'message', 'reasoning', 'function_call', 'function_call_output' or 'item_reference'",
});
type Item = z.output<typeof item>;

/** A message and a reference may leave out their type. */
function withType(given: unknown): unknown {
  if (!isRecord(given) || typeof given.type === 'string') return given;
  return { ...given, type: 'role' in given || !('id' in given) ? 'message' : 'item_reference' };
}

export const inputItems = stringOr(listOf(z.preprocess(withType, item), { min: 1 }), (content) => ({
  role: 'user',
  content,
}));

/** An id can hold only what the assistant wrote: no instruction, no tool's result, and no further reference. */
const written = z.discriminatedUnion('type', [message.extend({ role: z.literal('assistant') }), reasoning, call]);
/** An id holds its own item, or else the items of a stream, each with the id under which it was streamed. */
const carried = z.union([written, listOf(z.tuple([z.string(), written]))]);

export function readInput(input: readonly Item[], limits: Limits): Message[] {
  const conversation = new Conversation(false);
  const referred = resolveReferences(input);
  for (const [at, given] of input.entries()) {
    const each = given.type === 'item_reference' ? referred.get(given.id) : given;
    if (!each) throw unknownItem(at);
    if (each.type === 'message') conversation.say(each.role, each.content);
    else if (each.type === 'reasoning') conversation.think(thinkingIn(each));
    else if (each.type === 'function_call_output') conversation.answerCall(each.call_id, each.output);
    else {
      const values = readArguments(`input[${at}].arguments`, each.arguments, limits);
      conversation.call({ id: each.call_id, name: each.name, arguments: values });
    }
  }
  return conversation.messages;
}

function thinkingIn({ content, summary, encrypted_content: packed }: z.output<typeof reasoning>): string {
  return [content, summary, unpack(packed ?? '')].find(Boolean) ?? '';
}

/** The items that the references hold, by id. */
function resolveReferences(input: readonly Item[]): Map<string, z.output<typeof written>> {
  const items = new Map<string, z.output<typeof written>>();
  const seen = new Set<string>();
  for (const [at, each] of input.entries()) {
    if (each.type !== 'item_reference') continue;
    // Otherwise a small request could repeat a large item without bound.
    if (seen.has(each.id)) throw invalidValue(`input[${at}].id`, 'is referred to twice: send each item once');
    seen.add(each.id);
    const json = unpack(each.id);
    if (json === undefined) continue;
    const held = parseCarried(json, at);
    if (Array.isArray(held)) for (const [id, streamed] of held) items.set(id, streamed);
    items.set(each.id, Array.isArray(held) ? { type: 'reasoning' } : held);
  }
  return items;
}

function parseCarried(json: string, at: number): z.output<typeof carried> {
  try {
    return carried.parse(JSON.parse(json));
  } catch {
    throw unknownItem(at);
  }
}

function unknownItem(at: number): ApiError {
  const problem =
    'holds no item, and this server stores none: refer to every item of a finished response, ' +
    'or set store to false and send the items themselves';
  return invalidValue(`input[${at}].id`, problem, 'item_not_found');
}
