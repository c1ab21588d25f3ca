import { invalidModel, unsupportedModel } from '../errors';
import { isIndex, isText, type Settings } from '../files/settings';
import {
  KNOWN_KINDS,
  type AddedToken,
  type Pipeline,
  type SentencePiece,
  type TokenizerDefinition,
} from './definition';
import { findEndings } from './endings';
import { robertaFraming } from './framing';
import { readMerges } from './merge';
import { specialTokensOfGguf } from './special-tokens';
import { PIECE_MERGES, WORD_SPLITS, wordSteps, type WordSplit } from './word-splits';

export const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, userDefined: 4, unused: 5, byte: 6 };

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
    [
      metadata.get(key(`${name}_token_id`)),
      metadata.get(key('model')) === 'llama' ? SENTENCE_PIECE_IDS[name] : undefined,
    ].find(isIndex);
  const spelling = (name: string): string | undefined => texts.at(id(name) ?? texts.length);
  // Gemma 4 needs its BOS token, and its first files say otherwise.
  const isGemma4 = metadata.get(key('model')) === 'gemma4';
  const wantsBos =
    isGemma4 || metadata.flag(key('add_bos_token'), split?.bos ?? metadata.get(key('model')) === 'llama');
  if (wantsBos && spelling('bos') === undefined)
    throw invalidModel(metadata.path, 'asks for a BOS token that it lacks');
  const template = (suffix: string): string | undefined =>
    [metadata.get(`tokenizer.chat_template${suffix}`)].find(isText);

  const { endings, lookAlikes } = findEndings(texts);
  const declared = ['eos', 'eot', 'eom'].map(id).filter(isIndex);
  const stopTokens = [...declared, ...endings].filter((token) => token === id('eos') || !lookAlikes.includes(token));
  // A file may give the wrong type to a token that steers the model. A user's text must not make it, and a template must.
  const isInUse = (token: number): boolean => declared.includes(token) || (template('') ?? '').includes(texts[token]);
  const gemmaMarkers = addedTokens.filter(({ text }) => isGemma4 && /^<(\|.+|.+\|)>$/.test(text));
  const mistyped = [...endings.filter(isInUse), ...gemmaMarkers.map(({ token }) => token)]
    .filter((token) => types.at(token) !== TOKEN_TYPES.control)
    .map((token) => ({ token, text: texts[token], special: true }));

  return {
    path: metadata.path,
    pipeline: split ? byteLevel(metadata, pieces, split) : sentencePiece(metadata, pieces, id('unknown')),
    addedTokens,
    mistyped,
    bos: wantsBos ? id('bos') : undefined,
    framing: () =>
      robertaFraming(
        wantsBos ? id('bos') : undefined,
        metadata.flag(key('add_eos_token'), false) ? id('eos') : undefined,
      ),
    stopTokens,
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
  for (const step of ['lowercase', 'strip_accents']) metadata.allowOnly(key(`normalizer.${step}`), false);
  const vocab = Object.create(null) as Record<string, number>;
  pieces.forEach((piece, token) => piece !== undefined && (vocab[piece] = token));
  return {
    ...wordSteps(metadata.flag(key('normalizer.nfc'), false) ? { ...split, composes: true } : split),
    model: { type: 'BPE', vocab, merges: metadata.list(key('merges'), isText, []), ignore_merges: split.wholeWords },
  };
}

function sentencePiece(metadata: Settings, pieces: readonly (string | undefined)[], unknown?: number): SentencePiece {
  metadata.allowOnly(key('remove_extra_whitespaces'), false);
  if (metadata.get(key('model')) !== 'llama') {
    const merges = readMerges(metadata.with({ merges: metadata.get(key('merges')) }));
    return { pieces: pieces.map((piece) => piece ?? ''), order: { merges }, prefix: 'never', splits: false, unknown };
  }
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
  if (model === 'llama' || model === 'gemma4') return undefined;
  if (model !== 'gpt2') throw unsupportedModel(metadata.path, `the tokenizer '${model}'`, KNOWN_KINDS);
  // Files older than this key can be told apart only by their architecture.
  const assumed = new Map([
    ['gpt2', 'gpt-2'],
    ['qwen2', 'qwen2'],
  ]).get(metadata.text('general.architecture', ''));
  const name = metadata.text(key('pre'), assumed);
  const split = WORD_SPLITS.find(({ names }) => names.includes(name));
  if (split || PIECE_MERGES.includes(name)) return split;
  throw unsupportedModel(metadata.path, `the pre-tokenizer '${name}'`, 'load its Hugging Face folder');
}
