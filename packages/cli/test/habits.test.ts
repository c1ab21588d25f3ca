// The commands and the spellings that users of Ollama and llama.cpp look for.
import { cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { embed } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { tokenstep } from './tokenstep';

const MODEL = fixture('tiny/llama');

test('pull, list and rm work on the Hugging Face cache', () => {
  const cache = scratchFolder();
  const [repo, commit] = [join(cache, 'models--org--tiny'), 'a'.repeat(40)];
  const path = join(repo, 'snapshots', commit, 'tiny-Q8_0.gguf');
  cpSync(fixture('tiny/llama.gguf'), path);
  mkdirSync(join(repo, 'refs'));
  writeFileSync(join(repo, 'refs/main'), commit);
  const run = (...args: string[]) => tokenstep(args, '', { HF_HUB_CACHE: cache, HF_HUB_OFFLINE: '1' });

  expect(run('pull', 'hf:org/tiny:q8_0').stdout).toBe(`${path}\n`);
  expect(run('pull', 'llama3')).toMatchObject({ status: 1, stderr: expect.stringContaining('hf:owner/repo') });
  expect(run('list').stdout).toMatch(
    /^NAME +SIZE +MODIFIED\nhf:org\/tiny +[\d.]+ .B +\d{4}-.*\n {2}hf:org\/tiny\/tiny-Q8_0.gguf +[\d.]+ .B\n$/,
  );
  expect(run('rm', 'hf:org/tiny:Q8_0').stdout).toMatch(/^Deleted hf:org\/tiny\/tiny-Q8_0.gguf/);
  expect([existsSync(path), existsSync(repo)]).toEqual([false, true]);
});

test("tokenize prints the tokenizer's tokens", async () => {
  const { tokenizer } = await openModel(MODEL);
  const text = 'a b<|im_start|>';
  const tokens = tokenizer.encode(text, { parseSpecial: true });
  expect(tokenstep(['tokenize', MODEL], text).stdout).toMatch(
    new RegExp(`^${tokens[0]}\t[^]*\n${tokens.at(-1)}\t"<\\|im_start\\|>"\n$`),
  );
  const plain = tokenstep(['tokenize', MODEL, text, '--ids', '--no-parse-special', '--no-bos']);
  expect(JSON.parse(plain.stdout)).toEqual(tokenizer.encode(text, { bos: false }));
});

test('--temp is --temperature, and a format may be in capitals', () => {
  const run = (...flags: string[]) =>
    tokenstep(['run', MODEL, 'a', '--raw', '--seed', '1', '--max-tokens', '8', ...flags]);
  const { stdout } = run('--temperature', '9', '--quantize', 'q8_0');
  expect(run('--temp', '9', '--quantize', 'Q8_0')).toMatchObject({ status: 0, stdout });
});

test("embed prints embed's vector for each argument, for standard input, or for each of its lines", async () => {
  const source = fixture('retrieval/bert');
  await using model = await cpu().load(source);
  const printed = async (...texts: string[]) =>
    (await embed(model, texts)).map((vector) => `${JSON.stringify([...vector])}\n`).join('');
  expect(tokenstep(['embed', source, 'a cat', 'the dog']).stdout).toBe(await printed('a cat', 'the dog'));
  expect(tokenstep(['embed', source], 'a cat\nthe dog\n').stdout).toBe(await printed('a cat\nthe dog'));
  expect(tokenstep(['embed', source, '--lines'], '\ufeffa cat\r\nthe dog\r\n \r\n\r\n').stdout).toBe(
    await printed('a cat', 'the dog'),
  );
  expect(tokenstep(['embed', MODEL, 'a'])).toMatchObject({ status: 1, stderr: expect.stringContaining('pooling') });
});

test('a chat that was saved with its cache goes on as one without, and does not read its tokens again', () => {
  const file = join(scratchFolder(), 'chat.json');
  const chat = (input: string, ...flags: string[]) => tokenstep(['chat', MODEL, '--max-tokens', '4', ...flags], input);
  chat(`${'the cat sat '.repeat(8)}\n/save ${file}\n`, '--save-cache');
  const warm = chat('and then\n', '--load', file);
  writeFileSync(`${file}.tokenstep-cache`, 'damaged');
  const cold = chat('and then\n', '--load', file);
  expect([warm.status, cold.status, warm.stdout]).toEqual([0, 0, cold.stdout]);
  expect([warm, cold].map(({ stderr }) => stderr.includes('reused'))).toEqual([true, false]);
});
