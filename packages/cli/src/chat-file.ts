import { createReadStream } from 'node:fs';
import {
  loadSessionCache,
  restoreSession,
  saveSessionCache,
  TokenstepError,
  type Message,
  type Model,
  type SavedSession,
  type Session,
  type ToolCall,
} from '@tokenstep/core';
import { nestsWithin } from '@tokenstep/core/authoring';
import { expandPath, writeWhole } from '@tokenstep/models';
import { readTextFile } from './input';

/** `JSON.stringify` recurses, so deeper messages could not be saved again. The deepest tool call is well within this. */
const MAX_MESSAGES_DEPTH = 512;

export interface ChatState {
  readonly messages: readonly Message[];
  readonly session: Session;
}

interface ChatFile {
  readonly format: 'tokenstep-chat';
  readonly version: 1;
  readonly messages: readonly Message[];
  readonly session: SavedSession;
}

/** A failure never costs the last save. */
export async function saveChat(name: string, { messages, session }: ChatState): Promise<void> {
  const file: ChatFile = { format: 'tokenstep-chat', version: 1, messages, session: session.save() };
  await writeWhole(typedPath(name), `${JSON.stringify(file)}\n`);
}

/** Writes the session's cache beside a saved chat, where `loadChat` looks for it. */
export async function saveChatCache(name: string, { session }: ChatState): Promise<void> {
  await writeWhole(cachePath(typedPath(name)), saveSessionCache(session));
}

export async function loadChat(name: string, model: Model): Promise<ChatState> {
  const path = typedPath(name);
  const invalid = (problem: string, cause?: unknown): TokenstepError =>
    new TokenstepError('INVALID_SESSION', `${path} ${problem}.`, { cause });
  const text = await readTextFile(path);
  let file: Partial<Record<keyof ChatFile, unknown>> | null;
  try {
    file = JSON.parse(text) as typeof file;
  } catch (cause) {
    throw invalid(`is not JSON (${(cause as Error).message}): give a file that /save wrote`, cause);
  }
  if (file?.format !== 'tokenstep-chat' || typeof file.version !== 'number')
    throw invalid('is not a saved chat: give a file that /save wrote');
  if (file.version !== 1) throw invalid(`has version ${file.version}, and this release reads 1: update tokenstep`);
  const { messages } = file;
  if (!Array.isArray(messages) || !messages.every(isMessage))
    throw invalid('has a message without a role or a content: mend or remove it');
  if (!messages.every(hasValidExtras))
    throw invalid('has a message whose thinking or tool calls are malformed: mend or remove it');
  if (!nestsWithin(messages, MAX_MESSAGES_DEPTH))
    throw invalid(`has messages that nest more than ${MAX_MESSAGES_DEPTH} deep: mend or remove them`);
  const session = restoreSession(model, file.session as SavedSession);
  await loadSessionCache(session, createReadStream(cachePath(path), { highWaterMark: 1 << 20 }));
  return { messages, session };
}

function cachePath(chatPath: string): string {
  return `${chatPath}.tokenstep-cache`;
}

function isMessage(value: unknown): value is Message {
  const { role, content } = (value ?? {}) as Partial<Message>;
  return typeof role === 'string' && typeof content === 'string';
}

function hasValidExtras(message: Partial<Record<keyof Message, unknown>>): boolean {
  const { thinking = '', toolCallId = '', name = '', toolCalls = [] } = message;
  const isCall = (call?: Partial<ToolCall> | null): boolean =>
    typeof call?.name === 'string' && call.arguments instanceof Object;
  const areTexts = [thinking, toolCallId, name].every((text) => typeof text === 'string');
  return areTexts && Array.isArray(toolCalls) && (toolCalls as ToolCall[]).every(isCall);
}

/** No shell has seen a path that was typed into the chat, so its quotes, or a dropped file's `\ `, are still there. */
function typedPath(name: string): string {
  const unquoted = /^(["'])(.*)\1$/.exec(name)?.[2];
  return expandPath(unquoted ?? (process.platform === 'win32' ? name : name.replaceAll('\\ ', ' ')));
}
