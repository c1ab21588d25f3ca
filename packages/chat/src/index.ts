/**
 * One turn of a conversation: its thinking, its tool calls and its structured answer.
 *
 * @example
 * ```ts
 * import { chat } from '@tokenstep/chat';
 * import type { Message, Model } from '@tokenstep/core';
 *
 * async function talk(model: Model, messages: Message[], content: string): Promise<string> {
 *   messages.push({ role: 'user', content });
 *   const reply = await chat(model, { messages, thinking: { budget: 256 } });
 *   messages.push(reply.message);
 *   return reply.text;
 * }
 * ```
 *
 * @module @tokenstep/chat
 */
export type { GrammarSource, JsonSchema, StandardSchema, ToolChoice } from '@tokenstep/grammar';
export { chat, streamChat } from './chat';
export { encodeTurn } from './encode-turn';
export { prepareChat, type PreparedChat } from './prepare';
export type { ChatCall, ChatChunk, ChatReader, ChatReply } from './reply';
export type { AnswerSchema, ChatRequest, ChatTool, SchemaValue } from './request';
export { samplingFor } from './sampling';
export { THINKING_BUDGETS, type Thinking, type ThinkingEffort } from './thinking';
