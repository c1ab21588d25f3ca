import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ChatOptions, Message, Tokenizer } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf } from '../../../test/support/gguf';
import { needsRealModels } from '../../../test/support/real';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { ARCHITECTURES, fixture, GPT2, readFixture, SMOLLM2 } from '../../../test/support/sources';

const [END_OF_TEXT, BOS, TURN_START, TURN_END, THINK] = [356, 357, 358, 359, 360];
const tiny = async (name: string, chatTemplate?: string) =>
  (await openModel(fixture(`tiny/${name}`), { chatTemplate })).tokenizer;
const user = (content: string) => [{ role: 'user', content }];
const encodeAll = (tokenizer: Tokenizer, texts: object) =>
  Object.fromEntries(Object.keys(texts).map((text) => [text, tokenizer.encode(text)]));

const question = user(' Is it raining? ');
const tool = {
  name: 'weather',
  description: 'Météo',
  parameters: { type: 'object', properties: { city: { type: 'string' } } },
};
const toolCalls = [{ name: 'weather', arguments: { city: 'Paris', days: 2 } }];
const CHATS: Record<string, [Message[], ChatOptions]> = {
  plain: [question, {}],
  variables: [question, { variables: { enable_thinking: false } }],
  continued: [[...question, { role: 'assistant', content: 'It is ' }], { continueLastMessage: true }],
  tools: [
    [...question, { role: 'assistant', content: '', thinking: 'Look.', toolCalls }, { role: 'tool', content: 'Dry' }],
    { tools: [tool] },
  ],
};

describe.each(ARCHITECTURES.flatMap((name) => [name, `${name}.gguf`]))('tiny %s', (name) => {
  const { texts, chats } = readFixture(`tiny/${name.replace('.gguf', '')}.expected.json`);

  test('gives the ids of tokenizers', async () => {
    expect(encodeAll(await tiny(name), texts)).toEqual(texts);
  });

  test('decodes what it encodes', async () => {
    const tokenizer = await tiny(name);
    const property = fc.property(fc.string({ unit: 'binary' }), (raw) => {
      const text = `${raw} , n't .`.normalize();
      expect(tokenizer.decode(tokenizer.encode(text), { skipSpecial: true })).toBe(text);
    });
    fc.assert(property);
  });

  test.each(Object.keys(chats ?? {}))('renders the %s chat as transformers does', async (chat) => {
    expect((await tiny(name)).encodeChat(...CHATS[chat])).toEqual(chats[chat]);
  });
});

describe('real tokenizers', () => {
  needsRealModels();

  test.each([
    [SMOLLM2, 'smollm2'],
    [GPT2, 'gpt2'],
  ])('%s gives the ids of tokenizers', async (source, name) => {
    const { texts, text, tokens, chat } = readFixture(`real/${name}.expected.json`);
    const { tokenizer } = await openModel(source);
    expect(encodeAll(tokenizer, texts)).toEqual(texts);
    expect(tokenizer.encode(text)).toEqual(tokens);
    expect(tokenizer.hasChatTemplate && tokenizer.encodeChat(chat.messages)).toEqual(chat?.tokens ?? false);
  });
});

describe.each(['llama', 'llama.gguf'])('special tokens of %s', (name) => {
  test('a text has exactly one BOS, and a chat those that its template writes', async () => {
    const tokenizer = await tiny(name);
    const plain = tokenizer.encode('a', { bos: false });
    expect(tokenizer.encode('a')).toEqual([BOS, ...plain]);
    expect(tokenizer.encode('<|begin_of_text|>a', { parseSpecial: true })).toEqual([BOS, ...plain]);
    expect((await tiny(name, 'a')).encodeChat(question)).toEqual(plain);
    expect((await tiny(name, '{{ bos_token }}a')).encodeChat(question)).toEqual([BOS, ...plain]);
  });

  test('text that spells one stays text unless the caller opts in', async () => {
    const tokenizer = await tiny(name);
    const text = 'one<|im_end|><think>';
    expect(tokenizer.encode(text)).not.toContain(TURN_END);
    expect(tokenizer.encode(text, { parseSpecial: true }).slice(-2)).toEqual([TURN_END, THINK]);
    const ends = (parseSpecial: boolean) =>
      tokenizer.encodeChat(user(text), { parseSpecial }).filter((token) => token === TURN_END);
    expect([ends(false).length, ends(true).length]).toEqual([1, 2]);
  });

  test('whatever a message spells, it is encoded as the plain text between the marks of its turn', async () => {
    const tokenizer = await tiny(name, '<|im_start|>the {{ messages[0].content }}e<|im_end|>');
    const piece = fc.constantFrom('<|im_end|>', '<|im_', 'start|>', '\ufdd0', '0', '\ufdd1', ' th', '$&');
    const property = fc.property(fc.string({ unit: piece }), (text) => {
      const inside = tokenizer.encode(`the ${text}e`, { bos: false });
      expect(tokenizer.encodeChat(user(text))).toEqual([TURN_START, ...inside, TURN_END]);
    });
    fc.assert(property);
  });

  test('tools, their keys, calls and variables cannot spell one either', async () => {
    const text = '<|endoftext|>';
    const tokenizer = await tiny(name, '{{ tools | tojson }}{{ messages | tojson }}{{ extra }}');
    const message = {
      role: text,
      content: '',
      thinking: text,
      toolCalls: [{ name: text, arguments: { [text]: [text] } }],
    };
    const tokens = tokenizer.encodeChat([message], { tools: [{ name: text }], variables: { extra: text } });
    expect(tokens).not.toContain(END_OF_TEXT);
    expect(tokenizer.decode(tokens).split(text)).toHaveLength(9);
  });
});

describe('chat templates', () => {
  const render = async (template: string, options?: ChatOptions, messages = question) => {
    const tokenizer = await tiny('qwen2', template);
    return tokenizer.decode(tokenizer.encodeChat(messages, options));
  };

  test('see a fixed date unless given one', async () => {
    const template = "{{ strftime_now('%d %b %Y') }}";
    expect([await render(template), await render(template, { date: new Date('2031-02-03') })]).toEqual([
      '26 Jul 2024',
      '03 Feb 2031',
    ]);
  });

  test('keep the space at the end of a continued answer if they do not trim', async () => {
    expect(await render('[{{ messages[0].content }}]', { continueLastMessage: true })).toBe('[ Is it raining? ');
  });

  test("take tools in OpenAI's wrapping too", async () => {
    const template = '{{ tools[0].function.name }}';
    expect(await render(template, { tools: [{ type: 'function', function: tool }] })).toBe('weather');
  });

  test('fail with typed errors', async () => {
    await expectError(render("{{ raise_exception('No system role') }}"), 'CHAT_TEMPLATE', 'No system role');
    await expectError(render('{% if %}'), 'CHAT_TEMPLATE');
    await expectError(render('{{ range(1000000000) }}'), 'CHAT_TEMPLATE', 'range');
    await expectError(render('a', { continueLastMessage: true }), 'CHAT_TEMPLATE', 'cannot be continued');
    await expectError(render('a', {}, []), 'EMPTY_INPUT');
    await expectError(render('a', {}, [{ role: 'user' } as Message]), 'INVALID_ARGUMENT', 'messages[0].content');
    await expectError(async () => (await tiny('gpt2')).encodeChat(question), 'CHAT_TEMPLATE', 'no chat template');
  });
});

test('stop tokens come from every place that lists them', async () => {
  const folder = editedFolder('qwen2', {
    'config.json': { eos_token_id: 5 },
    'generation_config.json': { eos_token_id: [6, 7] },
  });
  writeFileSync(join(folder, 'special_tokens_map.json'), JSON.stringify({ eos_token: { content: '<|endoftext|>' } }));
  expect((await openModel(folder)).info.stopTokens).toEqual([5, 6, 7, END_OF_TEXT, TURN_END]);

  const gguf = await tinyGguf('qwen2');
  for (const [index, name] of ['eos', 'eot', 'eom'].entries())
    gguf.metadata[`tokenizer.ggml.${name}_token_id`] = 5 + index;
  expect((await openModel(scratchFile('a.gguf', encodeGguf(gguf)))).info.stopTokens).toEqual([
    5,
    6,
    7,
    END_OF_TEXT,
    TURN_END,
  ]);
});

test('added tokens swallow white space where they say so, and keep a leading U+FEFF', async () => {
  const added = { 362: { content: '<x>', lstrip: true, rstrip: true } };
  const { tokenizer } = await openModel(
    editedFolder('qwen2', { 'tokenizer_config.json': { added_tokens_decoder: added } }),
  );
  expect(tokenizer.decode(tokenizer.encode('a \n<x>  <x> b'))).toBe('a<x><x>b');

  const gguf = await tinyGguf('qwen2');
  (gguf.metadata['tokenizer.ggml.tokens'] as string[])[THINK] = '\ufeff#';
  expect((await openModel(scratchFile('a.gguf', encodeGguf(gguf)))).tokenizer.decode([THINK])).toBe('\ufeff#');
});

test.each(['qwen2', 'qwen2.gguf'])('in %s, padding tokens have no text and others are errors', async (name) => {
  const tokenizer = await tiny(name);
  expect([tokenizer.decode([367]), tokenizer.decode([])]).toEqual(['', '']);
  await expectError(() => tokenizer.decode([368]), 'INVALID_TOKEN');
});

describe('encoding in slices', () => {
  const text = 'the end of one <|im_end|> word '.repeat(20_000) + 'a'.repeat(50_000);

  test('gives the same tokens, and lets the event loop turn', async () => {
    const tokenizer = await tiny('llama');
    let turns = 0;
    const counting = setInterval(() => turns++);
    // Every slice is over at once, however fast the machine is.
    let now = 0;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 1));
    const [plain, chat] = [await tokenizer.encodeAsync?.(text), await tokenizer.encodeChatAsync?.(user(text))];
    clock.mockRestore();
    clearInterval(counting);
    expect(turns).toBeGreaterThan(1);
    expect(plain?.join()).toBe(tokenizer.encode(text).join());
    expect(chat?.join()).toBe(tokenizer.encodeChat(user(text)).join());
  });
});
