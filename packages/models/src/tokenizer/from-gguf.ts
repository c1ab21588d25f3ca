import { invalidModel, unsupportedModel } from '../errors';
import { isIndex, isText, type Settings } from '../files/settings';
import {
  KNOWN_KINDS,
  type AddedToken,
  type Pipeline,
  type SentencePiece,
  type TokenizerDefinition,
} from './definition';
import { robertaFraming } from './framing';
import { specialTokensOfGguf } from './special-tokens';
import { WORD_SPLITS, wordSteps, type WordSplit } from './word-splits';

export const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, userDefined: 4, unused: 5, byte: 6 };

/** GGUF has room for few stop tokens, so llama.cpp's files rely on these being known by their spelling. */
const ENDINGS = [
  '<|endoftext|>',
  '<|end_of_text|>',
  '<|im_end|>',
  '<|eot_id|>',
  '<|eom_id|>',
  '<|end|>',
  '<end_of_turn>',
];

const KEEP_SPACES = ['<unk>', '<s>', '<|endoftext|>'];

/** For a file that does not give them. */
const SENTENCE_PIECE_IDS: Partial<Record<string, number>> = { unknown: 0, bos: 1, eos: 2 };

const key = (name: string): string => `tokenizer.ggml.${name}`;

export function tokenizerFromGguf(metadata: Settings): TokenizerDefinition {
  const split = findWordSplit(metadata);
  const texts = metadata.list(key('tokens'), isText);
  const types = metadata.list(key('token_type'), isIndex, []);
  // The file does not say which tokens swallow white space, and Phi-3's do.
  const strips = !split && metadata.text('general.architecture', '') === 'phi3';
  const addedTokens: AddedToken[] = [];
  const pieces = texts.map((text, token) => {
    const type = types.at(token) ?? TOKEN_TYPES.normal;
    const special = type === TOKEN_TYPES.control || type === TOKEN_TYPES.unknown;
    if (!special && type !== TOKEN_TYPES.userDefined) return type === TOKEN_TYPES.unused ? undefined : text;
    addedTokens.push({ token, text, special, stripsAfter: (strips && !KEEP_SPACES.includes(text)) || undefined });
    return undefined;
  });

  const id = (name: string): number | undefined =>
    [metadata.get(key(`${name}_token_id`)), split ? undefined : SENTENCE_PIECE_IDS[name]].find(isIndex);
  const spelling = (name: string): string | undefined => texts.at(id(name) ?? texts.length);
  const wantsBos = metadata.flag(key('add_bos_token'), split ? (split.bos ?? false) : true);
  if (wantsBos && spelling('bos') === undefined)
    throw invalidModel(metadata.path, 'asks for a BOS token that it lacks');
  const template = (suffix: string): string | undefined =>
    [metadata.get(`tokenizer.chat_template${suffix}`)].find(isText);

  return {
    path: metadata.path,
    pipeline: split ? byteLevel(metadata, pieces, split) : sentencePiece(metadata, pieces, id('unknown')),
    addedTokens,
    bos: wantsBos ? id('bos') : undefined,
    framing: () =>
      robertaFraming(
        wantsBos ? id('bos') : undefined,
        metadata.flag(key('add_eos_token'), false) ? id('eos') : undefined,
      ),
    stopTokens: [
      ...['eos', 'eot', 'eom'].map(id).filter(isIndex),
      ...addedTokens.filter(({ text }) => ENDINGS.includes(text)).map(({ token }) => token),
    ],
    specialTokens: specialTokensOfGguf(id, texts),
    chatTemplates: { default: template(''), tool_use: template('.tool_use') },
    namedTokens: {
      bos_token: spelling('bos'),
      eos_token: spelling('eos'),
      unk_token: spelling('unknown'),
      pad_token: spelling('padding'),
    },
  };
}

function byteLevel(metadata: Settings, pieces: readonly (string | undefined)[], split: WordSplit): Pipeline {
  const vocab = Object.create(null) as Record<string, number>;
  pieces.forEach((piece, token) => piece !== undefined && (vocab[piece] = token));
  return {
    ...wordSteps(split),
    model: { type: 'BPE', vocab, merges: metadata.list(key('merges'), isText, []), ignore_merges: split.wholeWords },
  };
}

function sentencePiece(metadata: Settings, pieces: readonly (string | undefined)[], unknown?: number): SentencePiece {
  metadata.allowOnly(key('remove_extra_whitespaces'), false);
  if (!metadata.has(key('scores')))
    throw unsupportedModel(metadata.path, 'a SentencePiece vocabulary without scores', 'convert the model again');
  const scores = metadata.list(key('scores'), (score): score is number => Number.isFinite(score));
  if (scores.length < pieces.length) throw invalidModel(metadata.path, 'has fewer scores than tokens');
  const prefix = metadata.flag(key('add_space_prefix'), true) ? 'always' : 'never';
  return { pieces: pieces.map((piece) => piece ?? ''), order: { scores }, prefix, splits: false, unknown };
}

/** Undefined for SentencePiece, which does not cut text into words. */
function findWordSplit(metadata: Settings): WordSplit | undefined {
  const model = metadata.text(key('model'));
  if (model === 'llama') return undefined;
  if (model !== 'gpt2') throw unsupportedModel(metadata.path, `the tokenizer '${model}'`, KNOWN_KINDS);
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
