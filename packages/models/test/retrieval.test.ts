// The tokenizers and the files of embedding models and cross-encoders.
import { cpSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import type { Tokenizer } from '@tokenstep/core';
import { openModel, quantizeModel, resolveModel } from '@tokenstep/models';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { editedModel, EXPECTED, tiny } from '../../../test/support/retrieval';
import { editedFolder, scratchFolder } from '../../../test/support/scratch';
import { stated } from '../../../test/support/stated-limits';
import { folderFiles, useHub } from './mock-hub';

const texts: string[] = EXPECTED.tokenizerTexts;
const variants: { model: string; edit: object; ids: number[][] }[] = EXPECTED.tokenizers;

const idsOf = (tokenizer: Tokenizer, text: string) =>
  tokenizer.frame?.(tokenizer.encode(text, { bos: false, parseSpecial: true })).tokens;
const readJson = (name: string, file: string) => JSON.parse(readFileSync(join(tiny(name), file), 'utf8'));
const withModel = (name: string, edit: object) => ({
  'tokenizer.json': { model: { ...readJson(name, 'tokenizer.json').model, ...edit } },
});
const withDense = [...readJson('bert', 'modules.json').slice(0, 2), { type: 'sentence_transformers.models.Dense' }];

describe('tokenizers', () => {
  test.each(variants)('variant %# of $model has the tokens of `tokenizers`', async ({ model, edit, ids }) => {
    const { tokenizer } = await openModel(editedModel(model, { 'tokenizer.json': edit }));
    expect(texts.map((text) => idsOf(tokenizer, text))).toEqual(ids);
  });

  test.each(['bert', 'xlm-roberta'])("%s has its folder's tokens in a GGUF file", async (name) => {
    const [{ tokenizer }, folder] = [await openModel(tiny(`${name}.gguf`)), await openModel(tiny(name))];
    // SentencePiece takes only a space for white space and keeps a U+2581 beside one, and the converter drops <mask>.
    const plain = texts.filter((text) => name === 'bert' || !/[\u0085\u2581\u3000]|<mask>/.test(text));
    expect(plain.length).toBeGreaterThan(15);
    expect(plain.map((text) => idsOf(tokenizer, text))).toEqual(plain.map((text) => idsOf(folder.tokenizer, text)));
    expect(tokenizer.specialTokens).toMatchObject({ separator: tokenizer.frame?.([]).tokens[1] });
    expect(tokenizer.encode('sea')).toEqual(folder.tokenizer.encode('sea'));
    expect(tokenizer.frame?.([7], [8, 9])).toEqual(folder.tokenizer.frame?.([7], [8, 9]));
  });

  test.each(['bert', 'xlm-roberta'])('%s decodes, and makes no special token of plain text', async (name) => {
    const { tokenizer } = await openModel(tiny(name));
    expect(tokenizer.decode(tokenizer.encode('the villagers run'), { skipSpecial: true })).toBe(' the villagers run');
    const separator = tokenizer.frame?.([]).tokens[1];
    expect(tokenizer.encode('[SEP] </s>', { parseSpecial: true })).toContain(separator);
    expect(tokenizer.encode('[SEP] </s>')).not.toContain(separator);
  });

  test('a piece or a word may be as long as the docs say', async () => {
    const { figures, code } = stated('Characters in a WordPiece word');
    const { vocab } = readJson('xlm-roberta', 'tokenizer.json').model;
    const folders = (length: number) => [
      editedModel('bert', withModel('bert', { max_input_chars_per_word: length })),
      editedModel('xlm-roberta', withModel('xlm-roberta', { vocab: vocab.with(9, ['a'.repeat(length), -1]) })),
    ];
    for (const folder of folders(figures[0])) await openModel(folder);
    for (const folder of folders(figures[0] + 1)) await expectError(openModel(folder), code, `${figures[0]}`);
  });

  test('a precompiled table that is cut short is refused', async () => {
    const normalizer = readJson('xlm-roberta', 'tokenizer.json').normalizer;
    normalizer.precompiled_charsmap = normalizer.precompiled_charsmap.slice(0, 40);
    await expectError(
      openModel(editedModel('xlm-roberta', { 'tokenizer.json': { normalizer } })),
      'INVALID_MODEL',
      'charsmap',
    );
  });
});

describe('what is not implemented is refused by name', () => {
  const covid = { id: 9, content: 'covid', normalized: true };
  test.each<[string, string, Record<string, object>]>([
    ['models.Dense', 'bert', { 'modules.json': withDense }],
    ['models.Dense', 'qwen3', { 'modules.json': withDense }],
    ['pooling_mode_max_tokens', 'bert', { '1_Pooling/config.json': { pooling_mode_max_tokens: true } }],
    ['weightedmean', 'bert', { '1_Pooling/config.json': { pooling_mode: 'weightedmean' } }],
    ['include_prompt', 'bert', { '1_Pooling/config.json': { include_prompt: false } }],
    ['query_length', 'bert', { 'sentence_bert_config.json': { query_length: 32 } }],
    ['truncate_dim', 'bert', { 'config_sentence_transformers.json': { truncate_dim: 8 } }],
    ['truncation_side', 'bert', { 'tokenizer_config.json': { truncation_side: 'left' } }],
    ['hidden_act', 'bert', { 'config.json': { hidden_act: 'relu' } }],
    ['relative_key', 'bert', { 'config.json': { position_embedding_type: 'relative_key' } }],
    ['Tanh', 'bert-reranker', { 'config.json': { sentence_transformers: { activation_fn: 'torch.nn.Tanh' } } }],
    ['Nmt', 'bert', { 'tokenizer.json': { normalizer: { type: 'Nmt' } } }],
    ['covid', 'bert', { 'tokenizer.json': { added_tokens: [covid] } }],
    ['byte_fallback', 'xlm-roberta', withModel('xlm-roberta', { byte_fallback: true })],
  ])('%s in %s', async (feature, name, edits) => {
    await expectError(openModel(editedModel(name, edits)), 'UNSUPPORTED_MODEL', feature);
  });

  test("a BERT cross-encoder's GGUF file, which lacks its pooler", async () => {
    await expectError(openModel(tiny('bert-reranker.gguf')), 'UNSUPPORTED_MODEL', /pooler.*folder/);
  });

  test.each(['bert', 'bert.gguf', 'qwen3'])('quantising %s into a file', async (name) => {
    const quantized = quantizeModel(tiny(name), join(scratchFolder(), 'out.gguf'), { type: 'q8_0' });
    await expectError(quantized, 'UNSUPPORTED_MODEL', 'to be quantised');
  });

  test('but a language model still loads, and notes why it cannot embed', async () => {
    const folder = editedFolder('llama');
    cpSync(join(editedModel('bert', { 'modules.json': withDense }), 'modules.json'), join(folder, 'modules.json'));
    expect((await openModel(folder)).info.retrieval?.refusal).toContain('models.Dense');
  });
});

describe('the hub', () => {
  const filesOf = (name: string) =>
    Object.fromEntries(
      readdirSync(tiny(name), { recursive: true, encoding: 'utf8' })
        .filter((file) => statSync(join(tiny(name), file)).isFile())
        .map((file) => [file.replaceAll(sep, '/'), readFileSync(join(tiny(name), file))]),
    );

  test.each(['bert', 'qwen3', 'bert-reranker'])(
    '%s comes whole, and a cache that lacks its modules is completed',
    async (name) => {
      const { requests } = await useHub(filesOf(name));
      const { info } = await openModel(tiny(name));
      expect((await openModel('hf:owner/repo')).info).toEqual(info);
      const snapshot = await resolveModel('hf:owner/repo');
      for (const file of ['modules.json', '1_Pooling']) rmSync(join(snapshot, file), { recursive: true, force: true });
      expect((await openModel('hf:owner/repo')).info).toEqual(info);
      requests.length = 0;
      await openModel('hf:owner/repo');
      expect(requests).toEqual([]);
    },
  );

  test('a language model that was cached with no word of modules costs no request', async () => {
    const { requests, repo } = await useHub(folderFiles('llama'));
    await resolveModel('hf:owner/repo');
    const [commit] = readdirSync(join(repo, '.no_exist'));
    rmSync(join(repo, '.no_exist', commit, 'modules.json'));
    requests.length = 0;
    await openModel('hf:owner/repo');
    expect(requests).toEqual([]);
  });
});
