import { writeFileSync } from 'node:fs';
import { cpu } from '@tokenstep/backend-cpu';
import { generate } from '@tokenstep/core';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { fuzz, mutate, mutateBytes, stringify } from '../../../test/support/fuzz';
import { scratchFile } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { stated } from '../../../test/support/stated-limits';
import { loadChat, saveChat } from '../src/chat-file';

test('a saved chat', async () => {
  await using model = await cpu({ threads: 1 }).load(fixture('tiny/llama.gguf'));
  const [path, stored] = [scratchFile('chat.json', ''), readFixture('stored/chat-1.json')];
  await fuzz({ cases: 150, minAccepted: 0.1 }, async (random) => {
    const bytes = Buffer.from(stringify(mutate(random, stored, ['toolCalls', 'thinking', 'sampler', 'system'])));
    writeFileSync(path, random(8) === 0 ? mutateBytes(random, bytes) : bytes);
    const chat = await loadChat(path, model);
    using session = chat.session;
    await generate(session, { messages: chat.messages, maxTokens: 1 });

    await saveChat(path, chat);
    // A typed error would count as a refusal of the case, but what was saved must open.
    const again = await loadChat(path, model).catch((error) => expect.unreachable(String(error)));
    using copy = again.session;
    expect([again.messages, copy.tokens]).toEqual([chat.messages, session.tokens]);
  });
});

test('messages may nest as deep as the docs say, and no deeper', async () => {
  await using model = await cpu({ threads: 1 }).load(fixture('tiny/llama.gguf'));
  const [figure] = stated('Nesting in a saved chat').figures;
  function fileWith(levels: number) {
    // The list of messages and the message are two of the levels.
    const extra = JSON.parse('['.repeat(levels - 2) + ']'.repeat(levels - 2));
    const messages = [{ role: 'user', content: 'Hello', extra }];
    return scratchFile('chat.json', JSON.stringify({ ...readFixture('stored/chat-1.json'), messages }));
  }
  const path = fileWith(figure);
  await saveChat(path, await loadChat(path, model));
  await expectError(loadChat(fileWith(figure + 1), model), 'INVALID_SESSION', String(figure));
});
