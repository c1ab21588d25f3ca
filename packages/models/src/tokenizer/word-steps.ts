// The normalisers and pre-tokenizers of WordPiece and Unigram vocabularies, as `tokenizers` defines them.
import { isDeepStrictEqual } from 'node:util';
import { unsupportedModel } from '../errors';
import { Settings } from '../files/settings';
import type { Stretch } from './added-tokens';
import type { Pipeline } from './definition';
import { precompiledNormalizer } from './precompiled';
import { SPACE } from './sentence-piece';
import { steps } from './steps';

type Normalizer = (text: string) => string;
type PreTokenizer = (word: string, isFirst: boolean) => string[];

const UNPRINTABLE = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd]/gu;
const IDEOGRAPH =
  /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;
/** To BERT, every symbol of ASCII is punctuation, and each mark of punctuation is a word. */
const BERT_WORD = /[\p{P}$+<=>^`|~]|[^\p{P}$+<=>^`|~\p{White_Space}]+/gu;
const WHITE_SPACE = /\p{White_Space}/u;
const LONE_SURROGATE = /\p{Cs}/gu;

/** JavaScript would give a sigma at the end of a word its final form, and `tokenizers` does not. */
const lowercase: Normalizer = (text) => text.replaceAll('\u03a3', '\u03c3').toLowerCase();

const NORMALIZERS: Record<string, (step: Settings) => Normalizer> = {
  BertNormalizer: bertNormalizer,
  Precompiled: (step) => precompiledNormalizer(step.path, Buffer.from(step.text('precompiled_charsmap', ''), 'base64')),
  Lowercase: () => lowercase,
  NFC: () => (text) => text.normalize('NFC'),
  NFD: () => (text) => text.normalize('NFD'),
  NFKC: () => (text) => text.normalize('NFKC'),
  NFKD: () => (text) => text.normalize('NFKD'),
  StripAccents: () => (text) => text.replace(/\p{M}/gu, ''),
  Strip: strip,
  Replace: joinSpaces,
};

const PRE_TOKENIZERS: Record<string, (step: Settings) => PreTokenizer> = {
  BertPreTokenizer: () => (text) => text.match(BERT_WORD) ?? [],
  WhitespaceSplit: () => (text) => text.match(/\P{White_Space}+/gu) ?? [],
  Metaspace: metaspace,
};

/** Gives the words of a text, normalised. */
export function createWordSplitter(path: string, { normalizer, pre_tokenizer }: Pipeline): (text: Stretch) => string[] {
  const json = new Settings(path, { normalizer, pre_tokenizer });
  const normalizers = build(steps(json, 'normalizer', 'normalizers'), NORMALIZERS);
  const preTokenizers = build(steps(json, 'pre_tokenizer', 'pretokenizers'), PRE_TOKENIZERS);
  return ({ text, isFirst }) => {
    const normalized = normalizers.reduce(
      (sofar, normalize) => normalize(sofar),
      text.replace(LONE_SURROGATE, '\ufffd'),
    );
    let words = normalized === '' ? [] : [normalized];
    for (const split of preTokenizers) words = words.flatMap((word, index) => split(word, isFirst && index === 0));
    return words;
  };
}

/** Each kind of step may come once, which bounds how much longer they can make a text. */
function build<Step>(listed: readonly Settings[], makers: Record<string, (step: Settings) => Step>): Step[] {
  const types = listed.map((step) => step.text('type'));
  return listed.map((step, index) => {
    step.allowOnly('type', ...Object.keys(makers));
    if (types.indexOf(types[index]) === index) return makers[types[index]](step);
    throw unsupportedModel(step.path, `the step ${types[index]} twice`, 'use a tokenizer that has it once');
  });
}

function bertNormalizer(step: Settings): Normalizer {
  const [cleans, spacesIdeographs, lowers] = ['clean_text', 'handle_chinese_chars', 'lowercase'].map((key) =>
    step.flag(key, true),
  );
  const stripsAccents = step.flag('strip_accents', lowers);
  return (text) => {
    if (cleans) text = text.replace(UNPRINTABLE, '').replace(/(?! )\p{White_Space}/gu, ' ');
    if (spacesIdeographs) text = text.replace(IDEOGRAPH, ' $& ');
    if (stripsAccents) text = text.normalize('NFD').replace(/\p{Mn}/gu, '');
    return lowers ? lowercase(text) : text;
  };
}

/** `trim` has another idea of white space, and a pattern for the end of a text would take quadratic time. */
function strip(step: Settings): Normalizer {
  const [left, right] = [step.flag('strip_left', true), step.flag('strip_right', true)];
  return (text) => {
    let [start, end] = [0, text.length];
    while (left && start < end && WHITE_SPACE.test(text[start])) start++;
    while (right && start < end && WHITE_SPACE.test(text[end - 1])) end--;
    return text.slice(start, end);
  };
}

/** The only replacement that these vocabularies make is of a run of spaces. */
function joinSpaces(step: Settings): Normalizer {
  if (!isDeepStrictEqual(step.get('pattern'), { Regex: ' {2,}' })) step.allowOnly('pattern');
  step.allowOnly('content', ' ', SPACE);
  const content = step.text('content');
  return (text) => text.replace(/ {2,}/g, content);
}

function metaspace(step: Settings): PreTokenizer {
  step.allowOnly('replacement', SPACE);
  step.allowOnly('prepend_scheme', 'always', 'first', 'never');
  const scheme = step.flag('add_prefix_space', true) ? step.text('prepend_scheme', 'always') : 'never';
  const splits = step.flag('split', true);
  return (word, isFirst) => {
    const marked = word.replaceAll(' ', SPACE);
    const wantsPrefix = scheme === 'always' || (scheme === 'first' && isFirst);
    const prefixed = wantsPrefix && !marked.startsWith(SPACE) ? SPACE + marked : marked;
    return splits ? prefixed.split(/(?=\u2581)/) : [prefixed];
  };
}
