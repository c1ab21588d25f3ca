// Chats that a release's command saved open whole on their own model, and on no other.
import { copyFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { loadChat } from '../src/chat-file';

interface StoredChat {
  source: string;
  /** The files of other tiny models that its folder was given, so that it could chat. */
  borrowed: string[];
  /** The text that `/save` wrote. */
  file: string;
}

const stored: StoredChat[] = readFixture('stored/chats-b50b8d1.json');

function modelPath({ source, borrowed }: StoredChat): string {
  if (borrowed.length === 0) return fixture(`tiny/${source}`);
  const folder = editedFolder(source);
  for (const file of borrowed) copyFileSync(fixture(`tiny/${file}`), join(folder, basename(file)));
  return folder;
}

test.each(stored)('a chat with $source', async (chat) => {
  await using model = await cpu({ threads: 1 }).load(modelPath(chat));
  const saved = JSON.parse(chat.file);
  const { messages, session } = await loadChat(scratchFile('chat.json', chat.file), model);
  expect(messages.map(({ role }) => role)).toEqual(['system', 'user', 'assistant']);
  expect(messages).toEqual(saved.messages);
  expect(session.tokens).toEqual(saved.session.tokens);
  session.dispose();

  const otherFamily = chat.source.startsWith('llama') ? 'qwen2' : 'llama';
  const [foreign] = stored.filter(({ source }) => source === otherFamily);
  await expectError(loadChat(scratchFile('chat.json', foreign.file), model), 'MODEL_MISMATCH');
});
