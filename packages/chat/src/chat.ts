import { stream, TokenstepError, type Model, type Session, type StreamChunk } from '@tokenstep/core';
import { failure } from '@tokenstep/core/authoring';
import { applySchema } from '@tokenstep/grammar';
import { prepareChat } from './prepare';
import type { ChatChunk, ChatReply } from './reply';
import type { AnswerSchema, ChatRequest, SchemaValue } from './request';

/**
 * Generates the assistant's next turn, in one chunk for each step. The last chunk carries the reply. As with `stream`,
 * nothing is computed until it is asked for, and a session changes only when the last chunk is made.
 *
 * @example
 * ```ts
 * import { streamChat } from '@tokenstep/chat';
 * import type { Model } from '@tokenstep/core';
 *
 * async function answer(model: Model, content: string): Promise<void> {
 *   for await (const chunk of streamChat(model, { messages: [{ role: 'user', content }] })) {
 *     process.stderr.write(chunk.thinking);
 *     process.stdout.write(chunk.text);
 *   }
 * }
 * ```
 */
export async function* streamChat<Schema extends AnswerSchema = AnswerSchema>(
  target: Model | Session,
  request: ChatRequest<Schema>,
): AsyncGenerator<ChatChunk<SchemaValue<Schema>>, ChatReply<SchemaValue<Schema>>, undefined> {
  type Chunk = ChatChunk<SchemaValue<Schema>>;
  const model = 'save' in target ? target.model : target;
  using prepared = await prepareChat(model, request).catch((error: unknown) => reportRefusal(model, request, error));
  const reader = prepared.reader();
  const read = new WeakMap<StreamChunk, Chunk>();
  // Reading in the loop's own callback lets a failure of the caller's roll a session back.
  const onChunk = async (step: StreamChunk): Promise<void> => {
    const chunk = (await withValue(await reader.read(step), request.schema)) as Chunk;
    read.set(step, chunk);
    await request.onChunk?.(chunk);
  };

  let reply: Chunk['reply'];
  for await (const step of stream(target, { ...prepared.options, onChunk })) {
    const chunk = read.get(step) as Chunk;
    reply = chunk.reply;
    yield chunk;
  }
  return reply as NonNullable<typeof reply>;
}

/**
 * Runs {@link streamChat} to its end.
 *
 * @example
 * ```ts
 * import { chat } from '@tokenstep/chat';
 * import type { Model } from '@tokenstep/core';
 * import { z } from 'zod';
 *
 * async function capitalOf(model: Model, country: string): Promise<string | undefined> {
 *   const messages = [{ role: 'user', content: `What is the capital of ${country}?` }];
 *   const reply = await chat(model, { messages, schema: z.object({ city: z.string() }), thinking: false });
 *   return reply.value?.city;
 * }
 * ```
 */
export async function chat<Schema extends AnswerSchema = AnswerSchema>(
  target: Model | Session,
  request: ChatRequest<Schema>,
): Promise<ChatReply<SchemaValue<Schema>>> {
  const chunks = streamChat(target, request);
  for (;;) {
    const next = await chunks.next();
    if (next.done) return next.value;
  }
}

/** A turn that fails before the loop starts is reported to telemetry as one that the loop refused would be. */
function reportRefusal(model: Model, request: Omit<ChatRequest, 'onChunk'>, error: unknown): never {
  const { telemetry, maxTokens, signal } = request;
  telemetry?.start(model, { isChat: true, maxTokens }).finish(failure(error, signal));
  throw error;
}

/** An answer that has no value is still returned, so that its text is not lost. */
async function withValue(chunk: ChatChunk, schema?: AnswerSchema): Promise<ChatChunk> {
  const { reply } = chunk;
  if (!reply || schema === undefined || reply.calls.length > 0) return chunk;
  try {
    return { ...chunk, reply: { ...reply, value: await applySchema(schema, parseAnswer(reply)) } };
  } catch (error) {
    if (!(error instanceof TokenstepError)) throw error;
    return { ...chunk, reply: { ...reply, valueError: error } };
  }
}

/** The grammar allows a stop token only after a whole answer. Without one, `12` may be the start of `123`. */
function parseAnswer({ text, stoppedBy }: ChatReply): unknown {
  const isClosed = /["\]}]\s*$/.test(text);
  try {
    if (typeof stoppedBy === 'number' || isClosed) return JSON.parse(text);
  } catch {
    // It is refused below, with a number that may have been cut short.
  }
  throw new TokenstepError(
    'INVALID_OUTPUT',
    'The reply ended before its JSON did: allow more tokens, give the thinking a budget, or leave out stop strings.',
  );
}
