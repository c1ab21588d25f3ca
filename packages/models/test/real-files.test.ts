// Files as people have them.
import { cpSync, lstatSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { openModel, writeWhole } from '@tokenstep/models';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, splitGguf, tinyGguf } from '../../../test/support/gguf';
import { SAVED_FORMS } from '../../../test/support/saved-forms';
import { editedFolder, scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';

async function resultOf(source: string, chatTemplate?: string) {
  const model = await openModel(source, { chatTemplate });
  return [model.info, model.fingerprint([]), model.tokenizer.encodeChat([{ role: 'user', content: 'Où ?' }])];
}

afterEach(() => vi.unstubAllEnvs());

test.each(Object.entries(SAVED_FORMS))('a folder whose text is saved with %s is the same model', async (_, save) => {
  const folder = editedFolder('llama');
  for (const name of readdirSync(folder).filter((name) => !name.endsWith('.safetensors')))
    writeFileSync(join(folder, name), save(readFileSync(join(folder, name), 'utf8')));
  expect(await resultOf(folder)).toEqual(await resultOf(fixture('tiny/llama')));
});

test('a template that the caller read as UTF-8 may have a mark and CRLF, and another encoding is named', async () => {
  const [source, text] = [fixture('tiny/llama'), readFileSync(fixture('tiny/llama/chat_template.jinja'), 'utf8')];
  expect(await resultOf(source, String(SAVED_FORMS['a mark and CRLF'](text)))).toEqual(await resultOf(source));
  await expectError(resultOf(source, String(SAVED_FORMS['UTF-16LE'](text))), 'CHAT_TEMPLATE', 'UTF-16');
  const folder = editedFolder('llama');
  writeFileSync(join(folder, 'chat_template.jinja'), `é${text}`, 'latin1');
  await expectError(openModel(folder), 'INVALID_MODEL', 'chat_template.jinja is not UTF-8');
});

test('a path may have ~, a slash at its end, and links to a folder or to each file', async () => {
  const [home, source] = [scratchFolder(), fixture('tiny/llama')];
  vi.stubEnv('HOME', home);
  symlinkSync(source, join(home, 'my modèle'));
  for (const name of readdirSync(source)) symlinkSync(join(source, name), join(home, name));
  for (const path of ['~/my modèle', '~/my modèle/', '~']) expect(await resultOf(path)).toEqual(await resultOf(source));
});

test('a link to one part of a split file finds the others, though they are links too', async () => {
  const [folder, link] = [scratchFolder(), join(scratchFolder(), 'model.gguf')];
  const parts = Object.entries(splitGguf(await tinyGguf('llama'), 'm', 2));
  for (const [name, bytes] of parts) symlinkSync(scratchFile('blob', bytes), join(folder, name));
  symlinkSync(join('..', basename(folder), parts[0][0]), link);
  expect(await resultOf(link)).toEqual(await resultOf(fixture('tiny/llama.gguf')));
});

test('a file that is written through a link keeps the link and its permissions', async () => {
  const [path, link] = [join(scratchFolder(), 'private'), join(scratchFolder(), 'link')];
  writeFileSync(path, 'old', { mode: 0o600 });
  symlinkSync(path, link);
  await writeWhole(link, 'new');
  expect([readFileSync(path, 'utf8'), statSync(path).mode & 0o777, lstatSync(link).isSymbolicLink()]).toEqual([
    'new',
    0o600,
    true,
  ]);
  await expectError(writeWhole(dirname(path), 'new'), 'ACCESS_DENIED', 'not a regular file');
});

describe('what is given in place of a model is named', () => {
  test.each([
    ['a Git LFS pointer', `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 9\n`],
    ['an HTML page', '\ufeff\n<!DOCTYPE html>\n<html><title>404</title></html>'],
    ["a server's error message", '{"error":"Invalid credentials"}'],
    ["a server's error message", 'Entry not found'],
  ])('%s, as any of its files', async (what, contents) => {
    await expectError(openModel(scratchFile('a.gguf', contents)), 'INVALID_MODEL', `a.gguf is ${what}`);
    for (const name of ['config.json', 'tokenizer.json', 'chat_template.jinja', 'model.safetensors']) {
      const folder = editedFolder('qwen2');
      writeFileSync(join(folder, name), contents);
      await expectError(openModel(folder), 'INVALID_MODEL', `${name} is ${what}`);
    }
  });

  test.each([
    ['a LoRA adapter', { 'general.architecture': 'llama', 'general.type': 'adapter', 'adapter.type': 'lora' }],
    ['a vision projector', { 'general.architecture': 'clip', 'clip.has_vision_encoder': true }],
    ['an importance matrix', { 'general.type': 'imatrix' }],
  ])('%s in GGUF', (what, metadata) =>
    expectError(openModel(scratchFile('a.gguf', encodeGguf({ metadata, tensors: [] }))), 'UNSUPPORTED_MODEL', what),
  );

  test('a PEFT folder, with or without the config of its base, and its weights', async () => {
    const folder = editedFolder('qwen2');
    const weights = join(folder, 'adapter_model.safetensors');
    renameSync(join(folder, 'model.safetensors'), weights);
    cpSync(join(folder, 'config.json'), join(folder, 'adapter_config.json'));
    await expectError(openModel(folder), 'UNSUPPORTED_MODEL', 'LoRA adapter');
    rmSync(join(folder, 'config.json'));
    await expectError(openModel(folder), 'UNSUPPORTED_MODEL', 'LoRA adapter');
    writeFileSync(weights, '\x30\0\0\0\0\0\0\0{"base_model.model.q_proj.lora_A.weight":{}}');
    await expectError(openModel(weights), 'INVALID_MODEL', 'LoRA adapter');
  });

  test('one file of a folder, or another format', async () => {
    for (const name of ['model.safetensors', 'config.json'])
      await expectError(
        openModel(fixture(`tiny/qwen2/${name}`)),
        'INVALID_MODEL',
        /file: give the folder that holds it/,
      );
    await expectError(openModel(scratchFile('pytorch_model.bin', 'PK\x03\x04')), 'INVALID_MODEL', 'PyTorch');
    await expectError(openModel(scratchFile('old.bin', 'tjgg\x03')), 'INVALID_MODEL', 'GGML');
  });
});
