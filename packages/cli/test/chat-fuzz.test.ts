import { writeFileSync } from 'node:fs';
import { cpu } from '@tokenstep/backend-cpu';
import { generate } from '@tokenstep/core';
import { test } from 'vitest';
import { fuzz, mutate, mutateBytes, stringify } from '../../../test/support/fuzz';
import { scratchFile } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { loadChat, saveChat } from '../src/chat-file';

test('a saved chat', async () => {
  await using model = await cpu({ threads: 1 }).load(fixture('tiny/llama.gguf'));
  const [path, stored] = [scratchFile('chat.json', ''), readFixture('stored/chat-1.json')];
  await fuzz(150, async (random) => {
    const bytes = Buffer.from(stringify(mutate(random, stored, ['toolCalls', 'thinking', 'sampler', 'system'])));
    writeFileSync(path, random(8) === 0 ? mutateBytes(random, bytes) : bytes);
    const chat = await loadChat(path, model);
    using session = chat.session;
    await generate(session, { messages: chat.messages, maxTokens: 1 });
    if (random(8) === 0) await saveChat(path, chat);
  });
});
