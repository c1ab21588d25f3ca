import { fillInTheMiddle } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf } from '../../../test/support/gguf';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { piecesFolder, piecesGguf } from '../../../test/support/sentence-piece';
import { fixture, readFixture } from '../../../test/support/sources';

const { tinyRoles } = readFixture('loop-parts.json');
const tokenizerOf = async (source: string) => (await openModel(source)).tokenizer;

const QWEN = ['<|fim_prefix|>', '<|fim_suffix|>', '<|fim_middle|>', '<|fim_pad|>', '<|repo_name|>', '<|file_sep|>'];

/** These tokens take the numbers from 300, and as in Qwen's files they are not marked as special. */
const added = (texts: string[]) => ({
  added_tokens_decoder: Object.fromEntries(texts.map((content, index) => [300 + index, { content, special: false }])),
});
const folderWith = (texts: string[], settings: object = {}) =>
  editedFolder('llama', { 'tokenizer_config.json': { ...added(texts), ...settings } });

async function ggufWith(texts: string[], keys: Record<string, number> = {}) {
  const { metadata, tensors } = await tinyGguf('llama');
  (metadata['tokenizer.ggml.tokens'] as string[]).splice(300, texts.length, ...texts);
  for (const [name, token] of Object.entries(keys)) metadata[`tokenizer.ggml.${name}_token_id`] = token;
  return scratchFile('roles.gguf', encodeGguf({ metadata, tensors }));
}

describe('special tokens by role', () => {
  test.each(Object.keys(tinyRoles))(
    'are those of transformers, in the folder and the GGUF file of %s',
    async (name) => {
      const { bos, eos } = tinyRoles[name];
      expect((await tokenizerOf(fixture(`tiny/${name}`))).specialTokens).toMatchObject(tinyRoles[name]);
      // A converter writes only what the files name, and not the defaults of transformers.
      const { specialTokens } = await tokenizerOf(fixture(`tiny/${name}.gguf`));
      expect(specialTokens).toMatchObject(bos === undefined ? { eos } : { bos, eos });
    },
  );

  test("the model's configuration fills in a setting that is missing, and not one that is null", async () => {
    const padOf = async (settings: object) => {
      const edits = { 'config.json': { pad_token_id: 7 }, 'tokenizer_config.json': settings };
      return (await tokenizerOf(editedFolder('llama', edits))).specialTokens?.pad;
    };
    expect([await padOf({}), await padOf({ pad_token: null })]).toEqual([7, undefined]);
  });

  test('are known by their spelling', async () => {
    const roles = { fimPrefix: 300, fimSuffix: 301, fimMiddle: 302, fimPad: 303, fimRepository: 304 };
    for (const source of [folderWith([...QWEN, '<|eom_id|>']), await ggufWith([...QWEN, '<|eom_id|>'])]) {
      expect((await tokenizerOf(source)).specialTokens).toMatchObject({
        ...roles,
        fimFileSeparator: 305,
        endOfMessage: 306,
      });
    }
    expect((await tokenizerOf(fixture('tiny/llama'))).specialTokens).not.toHaveProperty('fimPrefix');
  });

  test("a file's own setting wins over a spelling, unless it is outside the vocabulary", async () => {
    const folder = folderWith([...QWEN, '<a>'], { prefix_token: '<a>', suffix_token: '<none>' });
    const keys: Record<string, number>[] = [{ fim_pre: 306, fim_suf: 1e6 }, { prefix: 306 }];
    for (const source of [folder, ...(await Promise.all(keys.map((each) => ggufWith(QWEN, each))))]) {
      expect((await tokenizerOf(source)).specialTokens).toMatchObject({ fimPrefix: 306, fimSuffix: 301 });
    }
  });

  test('of several endings of a turn, the one that is the EOS is in use', async () => {
    const endings = ['<|eot_id|>', '<end_of_turn>'];
    for (const source of [folderWith(endings, { eos_token: endings[1] }), await ggufWith(endings, { eos: 301 })]) {
      expect((await tokenizerOf(source)).specialTokens).toMatchObject({ eos: 301, endOfTurn: 301 });
    }
  });

  test("a SentencePiece GGUF file that names none has llama.cpp's defaults", async () => {
    expect((await tokenizerOf(await piecesGguf())).specialTokens).toEqual({ unknown: 0, bos: 1, eos: 2 });
  });
});

describe('fillInTheMiddle', () => {
  test('puts each text after its marker, in either order, and stops at the markers', async () => {
    const tokenizer = await tokenizerOf(folderWith(QWEN));
    const gap = { prefix: 'def f(', suffix: '):\n' };
    const parsed = (text: string) => tokenizer.encode(text, { parseSpecial: true });
    const { prompt, stopTokens } = fillInTheMiddle(tokenizer, gap);
    expect(prompt).toEqual(parsed('<|fim_prefix|>def f(<|fim_suffix|>):\n<|fim_middle|>'));
    expect(stopTokens).toEqual(expect.arrayContaining([tokenizer.specialTokens?.eos, 303, 304, 305]));
    expect(fillInTheMiddle(tokenizer, { ...gap, suffixFirst: true }).prompt).toEqual(
      parsed('<|fim_suffix|>):\n<|fim_prefix|>def f(<|fim_middle|>'),
    );
  });

  test('no text makes a marker or a special token, and no text is lost', async () => {
    const tokenizer = await tokenizerOf(folderWith(QWEN));
    const { bos = -1, eos = -1 } = tokenizer.specialTokens ?? {};
    expect(tokenizer.encode(QWEN[0])).toEqual([bos, 300]);
    const reserved = [bos, eos, 300, 301, 302, 303, 304, 305];
    const spellings = reserved.map((token) => tokenizer.decode([token]));
    const anyText = fc.string({ unit: fc.constantFrom(...spellings, '<', '|>', ' ', 'é') });
    const property = fc.property(anyText, anyText, (prefix, suffix) => {
      const { prompt } = fillInTheMiddle(tokenizer, { prefix, suffix });
      expect(prompt.filter((token) => reserved.includes(token))).toEqual([bos, 300, 301, 302]);
      expect(tokenizer.decode(prompt.slice(1))).toBe(QWEN[0] + prefix + QWEN[1] + suffix + QWEN[2]);
    });
    fc.assert(property);
  });

  test.each(Object.keys(readFixture('vocabularies.json').styles))('the suffix gains no space: %s', async (style) => {
    const own = await tokenizerOf(piecesFolder(style));
    const tokenizer = { ...own, specialTokens: { fimPrefix: 0, fimSuffix: 1, fimMiddle: 2 } };
    for (const suffix of ['the end', ' the end', '\nend', '']) {
      const { prompt } = fillInTheMiddle(tokenizer, { prefix: 'a', suffix });
      expect(tokenizer.decode(prompt.slice(prompt.lastIndexOf(1) + 1, -1))).toBe(suffix);
    }
  });

  test('a model without the markers, and bad options, are refused', async () => {
    const tokenizer = await tokenizerOf(folderWith(QWEN.slice(0, 2)));
    const fill = (options: object) => () => fillInTheMiddle(tokenizer, { prefix: '', suffix: '', ...options });
    await expectError(fill({}), 'UNSUPPORTED_MODEL', 'lack fimMiddle');
    await expectError(fill({ suffix: undefined }), 'INVALID_ARGUMENT', 'suffix must be a string');
    await expectError(fill({ sufix: '' }), 'INVALID_ARGUMENT', 'use suffix');
  });
});
