import { invalidModel, unsupportedModel } from '../errors';
import { isIndex, isText, type Settings } from '../files/settings';
import type { AddedToken, TokenizerDefinition } from './definition';
import { splitOn, WORD_SPLITS, type WordSplit } from './word-splits';

const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, userDefined: 4, unused: 5 };

/** GGUF has room for few stop tokens, so llama.cpp's files rely on these being known by their spelling. */
const ENDINGS = ['<|endoftext|>', '<|end_of_text|>', '<|im_end|>', '<|eot_id|>', '<|eom_id|>'];

const key = (name: string): string => `tokenizer.ggml.${name}`;

export function tokenizerFromGguf(metadata: Settings): TokenizerDefinition {
  const split = findWordSplit(metadata);
  const texts = metadata.list(key('tokens'), isText);
  const types = metadata.list(key('token_type'), isIndex, []);
  const vocab = Object.create(null) as Record<string, number>;
  const addedTokens: AddedToken[] = [];
  texts.forEach((text, token) => {
    const type = types.at(token) ?? TOKEN_TYPES.normal;
    const special = type === TOKEN_TYPES.control || type === TOKEN_TYPES.unknown;
    if (special || type === TOKEN_TYPES.userDefined) addedTokens.push({ token, text, special });
    else if (type !== TOKEN_TYPES.unused) vocab[text] = token;
  });

  const id = (name: string): number | undefined => [metadata.get(key(`${name}_token_id`))].find(isIndex);
  const spelling = (name: string): string | undefined => texts.at(id(name) ?? texts.length);
  const wantsBos = metadata.flag(key('add_bos_token'), split.bos ?? false);
  if (wantsBos && spelling('bos') === undefined)
    throw invalidModel(metadata.path, 'asks for a BOS token that it lacks');
  const template = (suffix: string): string | undefined =>
    [metadata.get(`tokenizer.chat_template${suffix}`)].find(isText);

  return {
    path: metadata.path,
    pipeline: {
      normalizer: split.composes ? { type: 'NFC' } : null,
      pre_tokenizer: {
        type: 'Sequence',
        pretokenizers: [...split.patterns.map(splitOn), { type: 'ByteLevel', use_regex: false }],
      },
      model: { type: 'BPE', vocab, merges: metadata.list(key('merges'), isText, []), ignore_merges: split.wholeWords },
    },
    addedTokens,
    bos: wantsBos ? id('bos') : undefined,
    stopTokens: [
      ...['eos', 'eot', 'eom'].map(id).filter(isIndex),
      ...addedTokens.filter(({ text }) => ENDINGS.includes(text)).map(({ token }) => token),
    ],
    chatTemplates: { default: template(''), tool_use: template('.tool_use') },
    namedTokens: {
      bos_token: spelling('bos'),
      eos_token: spelling('eos'),
      unk_token: spelling('unknown'),
      pad_token: spelling('padding'),
    },
  };
}

function findWordSplit(metadata: Settings): WordSplit {
  const model = metadata.text(key('model'));
  if (model !== 'gpt2') {
    const feature = model === 'llama' ? 'a SentencePiece vocabulary' : `the tokenizer '${model}'`;
    throw unsupportedModel(metadata.path, feature, 'use a model with byte-level BPE');
  }
  // Files older than this key can be told apart only by their architecture.
  const assumed = new Map([
    ['gpt2', 'gpt-2'],
    ['qwen2', 'qwen2'],
  ]).get(metadata.text('general.architecture', ''));
  const name = metadata.text(key('pre'), assumed);
  const split = WORD_SPLITS.find(({ names }) => names.includes(name));
  if (split) return split;
  const known = WORD_SPLITS.flatMap(({ names }) => names).join(', ');
  throw unsupportedModel(
    metadata.path,
    `the pre-tokenizer '${name}'`,
    `load its Hugging Face folder, or use one of ${known}`,
  );
}
