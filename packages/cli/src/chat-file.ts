import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import {
  restoreSession,
  TokenstepError,
  type Message,
  type Model,
  type SavedSession,
  type Session,
} from '@tokenstep/core';
import { decodeText } from './input';

export interface Conversation {
  readonly messages: readonly Message[];
  readonly session: Session;
}

interface ChatFile {
  readonly format: 'tokenstep-chat';
  readonly version: 1;
  readonly messages: readonly Message[];
  readonly session: SavedSession;
}

/** Writes beside the file and renames, so that a failure never costs the last save. */
export async function saveChat(name: string, { messages, session }: Conversation): Promise<void> {
  const path = typedPath(name);
  const file: ChatFile = { format: 'tokenstep-chat', version: 1, messages, session: session.save() };
  const temporary = `${path}.${process.pid}.tmp`;
  try {
    await writeFile(temporary, `${JSON.stringify(file)}\n`);
    await rename(temporary, path);
  } catch (cause) {
    await rm(temporary, { force: true }).catch(() => undefined);
    throw new TokenstepError(
      'ACCESS_DENIED',
      `Could not write ${path} (${(cause as Error).message}): choose another path.`,
      { cause },
    );
  }
}

export async function loadChat(name: string, model: Model): Promise<Conversation> {
  const path = typedPath(name);
  const invalid = (problem: string, cause?: unknown): TokenstepError =>
    new TokenstepError('INVALID_SESSION', `${path} ${problem}.`, { cause });
  let file: Partial<Record<keyof ChatFile, unknown>> | null;
  try {
    file = JSON.parse(decodeText(await readFile(path), 'it')) as typeof file;
  } catch (cause) {
    throw invalid(`could not be read (${(cause as Error).message}): give a file that /save wrote`, cause);
  }
  if (file?.format !== 'tokenstep-chat') throw invalid('is not a saved chat: give a file that /save wrote');
  if (file.version !== 1)
    throw invalid(`has version ${String(file.version)}, and this release reads 1: update tokenstep`);
  const { messages } = file;
  if (!Array.isArray(messages) || !messages.every(isMessage))
    throw invalid('has a message without a role or a content: mend or remove it');
  return { messages, session: restoreSession(model, file.session as SavedSession) };
}

function isMessage(value: unknown): value is Message {
  const { role, content } = (value ?? {}) as Partial<Message>;
  return typeof role === 'string' && typeof content === 'string';
}

/** No shell has seen a path that was typed into the chat, so its quotes and its `~` are still there. */
function typedPath(name: string): string {
  return name.replace(/^(["'])(.*)\1$/, '$2').replace(/^~(?=[/\\])/, () => homedir());
}
