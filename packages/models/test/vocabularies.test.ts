import { createTextStream, type Tokenizer } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { piecesFolder, piecesGguf } from '../../../test/support/sentence-piece';
import { readFixture } from '../../../test/support/sources';
import { BYTE_OF_CHARACTER } from '../src/tokenizer/bpe';
import { tokenizerOfBytes } from '../src/tokenizer/bytes';
import { createTokenizer } from '../src/tokenizer/tokenizer';
import { WORD_SPLITS, wordSteps } from '../src/tokenizer/word-splits';

const { json, styles, texts, words } = readFixture('vocabularies.json');
const [BOS, EOS] = [1, 2];
const open = async (source: string | Promise<string>, chatTemplate?: string) =>
  (await openModel(await source, { chatTemplate })).tokenizer;

function expectIds(tokenizer: Tokenizer, expected: object) {
  const encode = (text: string) => [text, tokenizer.encode(text, { bos: false, parseSpecial: true })];
  expect(Object.fromEntries(Object.keys(expected).map(encode))).toEqual(expected);
}

describe('SentencePiece', () => {
  test.each(Object.keys(styles))('a folder in the style of %s gives the ids of tokenizers', async (style) => {
    expectIds(await open(piecesFolder(style)), styles[style].texts);
  });

  test('a GGUF file gives the ids of sentencepiece, and of tokenizers around added tokens', async () => {
    expectIds(await open(piecesGguf()), { ...styles['Phi-3'].texts, ...texts });
    expectIds(await open(piecesGguf({ 'tokenizer.ggml.add_space_prefix': false })), styles['Gemma 3'].texts);
  });

  describe.each([
    ['a folder', async () => piecesFolder('Phi-3')],
    ['a GGUF file', () => piecesGguf()],
  ])('from %s', (_, source) => {
    test('a stream gives back the text, after the space that was put in front', async () => {
      const tokenizer = await open(source());
      const property = fc.property(fc.string({ unit: 'grapheme', minLength: 1 }), (raw) => {
        const text = `${raw.replaceAll('\u2581', '')} the</s><0x41>`;
        const stream = createTextStream(tokenizer, { skipSpecial: true });
        const pieces = tokenizer.encode(text).map((token) => stream.push(token));
        expect(pieces.join('')).toBe(` ${text}`);
      });
      fc.assert(property);
    });

    test('a chat has one BOS, and the special tokens of its template only', async () => {
      const tokenizer = await open(source(), '{{ bos_token }}{{ messages[0].content }}{{ eos_token }}the');
      const chat = (content: string) => tokenizer.encodeChat([{ role: 'user', content }]);
      expect(chat('the')).toEqual(styles['Phi-3'].texts['<s>the</s>the']);
      expect(chat('<s></s>').filter((token) => token <= EOS)).toEqual([BOS, EOS]);
    });
  });

  test("Mistral's space in front is for the very start, not for what follows a chat's BOS", async () => {
    const tokenizer = await open(piecesFolder('Mistral'), '<s>{{ messages[0].content }}</s>the');
    expect(tokenizer.encodeChat([{ role: 'user', content: 'the' }])).toEqual(styles.Mistral.texts['<s>the</s>the']);
  });

  test('no merge makes a special token', async () => {
    const the = json.model.vocab['\u2581the'];
    const added_tokens = [...json.added_tokens, { id: the, content: '\u2581the', special: true }];
    expect((await open(piecesFolder('Phi-3'))).encode('the')).toEqual([BOS, the]);
    const tokenizer = await open(piecesFolder('Phi-3', { added_tokens }));
    expect(tokenizer.decode(tokenizer.encode('the'), { skipSpecial: true })).toBe(' the');
  });

  test('characters that not even bytes can spell are one unknown token', async () => {
    const model = { ...json.model, vocab: { ...json.model.vocab, '<0xE6>': undefined } };
    expect((await open(piecesFolder('Gemma 3', { model }))).encode('日本')).toEqual([BOS, 0]);
  });

  test('what would give other tokens is refused by name', async () => {
    await expectError(open(piecesFolder('Mistral', { normalizer: { type: 'NFKC' } })), 'UNSUPPORTED_MODEL', 'NFKC');
    await expectError(open(piecesFolder('Mistral', { model: { type: 'Unigram' } })), 'UNSUPPORTED_MODEL', 'Unigram');
    await expectError(open(piecesGguf({ 'tokenizer.ggml.model': 't5' })), 'UNSUPPORTED_MODEL', "'t5'");
    await expectError(open(piecesGguf({ 'tokenizer.ggml.scores': [0.5] })), 'INVALID_MODEL', 'fewer scores');
    const model = { ...json.model, vocab: { a: 2 ** 40 } };
    await expectError(open(piecesFolder('Mistral', { model })), 'INVALID_MODEL', '4194304 tokens');
  });
});

test.each(Object.keys(words))('%s cuts the words that tokenizers cuts', (name) => {
  // Each expected word is one token, so any other cut shows.
  const characters = [...BYTE_OF_CHARACTER.keys()];
  const spell = (word: string) => Array.from(Buffer.from(word), (byte) => characters[byte]).join('');
  const vocab = Object.fromEntries([...new Set([...characters, ...words[name].map(spell)])].map((w, id) => [w, id]));
  const split = WORD_SPLITS.filter(({ names }) => names.includes(name))[0];
  const pipeline = { ...wordSteps(split), model: { type: 'BPE', vocab, merges: [], ignore_merges: true } };
  const tokenizer = createTokenizer({ ...tokenizerOfBytes(name), pipeline }, 1000);
  expect(tokenizer.encode(words[name].join('')).map((token) => tokenizer.decode([token]))).toEqual(words[name]);
});

test('a vocabulary of bytes is UTF-8', () => {
  const tokenizer = createTokenizer(tokenizerOfBytes('bytes'), 256);
  const property = fc.property(fc.string({ unit: 'binary' }), (text) => {
    expect(tokenizer.encode(text)).toEqual([...Buffer.from(text)]);
    expect(tokenizer.decode(Buffer.from(text))).toBe(text);
  });
  fc.assert(property);
});
