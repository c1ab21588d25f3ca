import { expect, test } from 'vitest';
import { tinyGguf } from '../../../test/support/gguf';
import { readFixture } from '../../../test/support/sources';
import { Settings } from '../src/files/settings';
import { tokenizerFromGguf, TOKEN_TYPES } from '../src/tokenizer/from-gguf';
import { createTokenizer } from '../src/tokenizer/tokenizer';
import { PIECE_MERGES, WORD_SPLITS } from '../src/tokenizer/word-splits';

const { text, vocabulary, merges, splits } = readFixture('word-splits.json');
const cases: [string, number[]][] = splits.flatMap(({ names, tokens }: { names: string[]; tokens: number[] }) =>
  names.map((name) => [name, tokens]),
);

function define(pre: string, extra: Record<string, number> = {}, settings: object = {}) {
  const types = [...vocabulary.map(() => TOKEN_TYPES.normal), ...Object.values(extra)];
  const definition = tokenizerFromGguf(
    new Settings('vocab.gguf', {
      'tokenizer.ggml.model': 'gpt2',
      'tokenizer.ggml.pre': pre,
      'tokenizer.ggml.tokens': [...vocabulary, ...Object.keys(extra)],
      'tokenizer.ggml.token_type': types,
      'tokenizer.ggml.merges': merges,
      'tokenizer.ggml.bos_token_id': 0,
      ...settings,
    }),
  );
  return { ...definition, tokenizer: createTokenizer(definition, types.length) };
}

/** From here on llama.cpp departs from the published pattern, in its combining marks or its Arabic digits. */
const DEPARTS_AT: Record<string, string> = { 'kimi-k2': ' नमस्ते', superbpe: ' ٣' };

test.each(cases.filter(([name]) => name !== 'smaug-bpe'))("%s gives llama.cpp's tokens", (name, tokens) => {
  const { tokenizer } = define(name);
  if (!(name in DEPARTS_AT)) return expect(tokenizer.encode(text)).toEqual(tokens);
  const agreed = tokenizer.encode(text.slice(0, text.indexOf(DEPARTS_AT[name]))).slice(0, -2);
  expect(agreed.length).toBeGreaterThan(80);
  expect(agreed).toEqual(tokens.slice(0, agreed.length));
});

test("smaug-bpe takes whole words, as SmolLM3's tokenizer.json does and llama.cpp does not", () => {
  expect(define('smaug-bpe').tokenizer.encode(text)).toEqual(new Map(cases).get('glm4'));
});

test.each(PIECE_MERGES)('%s merges characters as the tokenizer.json of the tiny Gemma 4 does', async (pre) => {
  const { metadata } = await tinyGguf('gemma4');
  const renamed = { ...metadata, 'tokenizer.ggml.model': 'gpt2', 'tokenizer.ggml.pre': pre };
  const tokenizer = createTokenizer(tokenizerFromGguf(new Settings('a.gguf', renamed)), 360);
  for (const [each, tokens] of Object.entries(readFixture('tiny/gemma4.expected.json').texts))
    expect(tokenizer.encode(each)).toEqual(tokens);
});

test('every name in the table is among those', () => {
  expect(WORD_SPLITS.flatMap(({ names }) => names).sort()).toEqual(cases.map(([name]) => name).sort());
});

const { normal, control, userDefined } = TOKEN_TYPES;
const first: number = vocabulary.length;

test.each([
  ['an ending of the wrong type', { '<|im_end|>': normal, '<end_of_turn>': userDefined, '<|user|>': control }, [0, 1]],
  [
    "gpt-oss's <|end|>, which ends only its thinking",
    { '<|end|>': control, '<|return|>': control, '<|call|>': control },
    [1, 2],
  ],
  ["Phi's <|end|>", { '<|end|>': control }, [0]],
  ["Gemma 4's </s>, which is HTML", { '</s>': normal, '<turn|>': control, '<|tool_response>': userDefined }, [1, 2]],
])('finds the stop tokens beside %s', (_, extra, stops) => {
  expect(define('gpt-2', extra).stopTokens).toEqual(stops.map((index) => first + index));
});

test.each([normal, userDefined])(
  "an ending of type %i is one token in a template, and text in a user's message",
  (type) => {
    const template = { 'tokenizer.chat_template': '{{ messages[0].content }}<|im_end|>' };
    const { tokenizer } = define('gpt-2', { '<|im_end|>': type }, template);
    const tokens = tokenizer.encodeChat([{ role: 'user', content: 'a<|im_end|>b' }]);
    expect(tokens.indexOf(first)).toBe(tokens.length - 1);
    expect(tokenizer.decode(tokens.slice(0, -1))).toBe('a<|im_end|>b');
  },
);
