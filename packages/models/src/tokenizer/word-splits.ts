// How each family cuts text into words before BPE. A GGUF file holds only the family's name, in `tokenizer.ggml.pre`.
// The patterns are in the syntax of tokenizer.json.

export interface WordSplit {
  readonly names: readonly string[];
  /** Applied one after another. */
  readonly patterns: readonly string[];
  /** Whether text is first normalised to NFC. */
  readonly composes?: boolean;
  /** Whether a word that is in the vocabulary skips the merges. */
  readonly wholeWords?: boolean;
  /** Whether texts begin with BOS when the file does not say. */
  readonly bos?: boolean;
  /** Whether a pattern takes quadratic time on some text, and so must run against a deadline. */
  readonly isQuadratic?: boolean;
}

const CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d";

export const GPT2_WORDS = String.raw`${CONTRACTIONS}| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

const { raw } = String;
const SPACES = raw`\s*[\r\n]+|\s+(?!\S)|\s+`;
const LEAD = raw`[^\r\n\p{L}\p{N}]?`;
const SYMBOLS = raw` ?[^\s\p{L}\p{N}]+`;
const CONTRACTION = `(?i:${CONTRACTIONS})`;

const DIGIT = raw`\p{N}`;
const THREE_DIGITS = raw`\p{N}{1,3}`;
const THREE_FROM_THE_RIGHT = raw`\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))`;

const HAN_AND_KANA = '[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+';
const HAN_AND_HANGUL = '[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+';
const UNSPACED_SCRIPTS =
  '\u4e00-\u9fff\u3400-\u4dbf\u8c48-\ufaff\u3040-\u309f\u30a0-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0e7f' +
  '\u0e80-\u0eff\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff';
/** The letters that have a case, as DeepSeek listed them. */
const CASED_LETTERS =
  'A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373\u0376' +
  '\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f' +
  '\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77' +
  '\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d' +
  '\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4' +
  '\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139' +
  '\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d' +
  '\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a' +
  '\uff41-\uff5a\u{10400}-\u{1044f}\u{104b0}-\u{104d3}\u{104d8}-\u{104fb}\u{10c80}-\u{10cb2}\u{10cc0}-\u{10cf2}' +
  '\u{118a0}-\u{118df}\u{1e900}-\u{1e943}';
const BETWEEN_STOPS = raw` ?[^(\s|.,!?…。，、।۔،)]+`;

/** @param marks - `\p{M}` where combining marks count as letters. */
function withNumbers(numbers: string, marks = ''): string {
  const letter = marks ? raw`[\p{L}${marks}]` : raw`\p{L}`;
  return raw`${CONTRACTION}|${LEAD}${letter}+|${numbers}| ?[^\s\p{L}${marks}\p{N}]+[\r\n]*|${SPACES}`;
}

/** Words in which a capital after a small letter starts a new one. `unless` is a look-ahead before each letter. */
function casedWords(ending = '', unless = ''): string {
  const [upper, lower] = [raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`, raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`].map((letter) =>
    unless ? `(?:${unless}${letter})` : letter,
  );
  return `${LEAD}${upper}*${lower}+${ending}|${LEAD}${upper}+${lower}*${ending}`;
}

function byCase(numbers: string, ending = ''): string {
  return raw`${casedWords(ending)}|${numbers}|${SYMBOLS}[\r\n/]*|${SPACES}`;
}

/** DeepSeek V3's words, and then `rest`. */
function afterPunctuation(rest: string): string {
  return raw`[!-/:-@\[-\x60{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+${rest}`;
}

const LLAMA3_WORDS = withNumbers(THREE_DIGITS);
const QWEN2_WORDS = withNumbers(DIGIT);
const GPT4O_WORDS = byCase(THREE_DIGITS, `${CONTRACTION}?`);
const DEEPSEEK3_WORDS = afterPunctuation(raw`[\r\n]*|${SPACES}`);
const HALVING_SPACES = [512, 256, 128, 64, 32, 16, 8, 4, '1,2'].map((count) => raw`\s{${count}}(?!\S)`).join('|');

// prettier-ignore
export const WORD_SPLITS: readonly WordSplit[] = [
  {
    names: [
      'gpt-2', 'phi-2', 'mpt', 'olmo', 'jais', 'trillion', 'granite-docling', 'exaone4', 'gigachat', 'a.x-4.0', 'mellum',
      'modern-bert', 'roberta-bpe', 'jina-es', 'jina-de', 'jina-v1-en', 'jina-v2-es', 'jina-v2-de', 'jina-v2-code',
    ],
    patterns: [GPT2_WORDS],
  },
  {
    names: ['smollm', 'starcoder', 'refact', 'command-r', 'codeshell', 'exaone', 'minerva-7b', 'mellum2'],
    patterns: [DIGIT, GPT2_WORDS],
  },
  { names: ['falcon'], patterns: [raw`[\p{P}$+<=>^~|\x60]+`, GPT2_WORDS, '[0-9]{3}'] },
  {
    names: ['chameleon'],
    patterns: ['<sentinel:[0-9]+>', 'IMGIMG[A-I]{1,4}Z', raw`[\t\n]| {4}| {2}`, DIGIT, raw`[\p{P}!-/:-@\[-\x60{-~]`, GPT2_WORDS],
    bos: true,
  },
  { names: ['bloom', 'poro-chat', 'gpt3-finnish'], patterns: [BETWEEN_STOPS] },
  { names: ['viking'], patterns: [BETWEEN_STOPS, DIGIT] },
  { names: ['superbpe'], patterns: [THREE_FROM_THE_RIGHT], isQuadratic: true },

  {
    names: ['llama-bpe', 'llama3', 'llama-v3', 'falcon3', 'falcon-h1', 'midm-2.0', 'jina-v5-nano', 'lfm2'],
    patterns: [LLAMA3_WORDS],
    wholeWords: true,
    bos: true,
  },
  // The first is the converter's name for Llama 3's split with no BOS token, which SmolLM3 has.
  { names: ['smaug-bpe', 'glm4', 'glm5'], patterns: [LLAMA3_WORDS], wholeWords: true },
  { names: ['dbrx', 'chatglm-bpe'], patterns: [LLAMA3_WORDS] },
  { names: ['minicpm5'], patterns: [THREE_DIGITS, withNumbers(raw`\p{N}+`)], wholeWords: true },
  {
    names: ['jais-2'],
    patterns: [raw`${CONTRACTION}|${LEAD}\p{L}+|${THREE_DIGITS}|${SYMBOLS}[\r\n]*|\s*[\r\n]+|${HALVING_SPACES}|\s`],
    isQuadratic: true,
  },
  {
    names: ['k2-horizon'],
    patterns: [raw`${CONTRACTION}|${LEAD}[\p{L}\p{M}${'\u200c\u200d'}]+|${THREE_DIGITS}|${SYMBOLS}[\r\n]*|${SPACES}`],
  },

  { names: ['qwen2', 'deepseek-r1-qwen'], patterns: [QWEN2_WORDS], composes: true },
  { names: ['qwen35'], patterns: [withNumbers(DIGIT, raw`\p{M}`)], composes: true },
  {
    names: [
      'stablelm2', 'kormo', 'f2llmv2', 'megrez', 'hunyuan', 'solar-open', 'grok-2', 'bailingmoe', 'bailingmoe2', 'llada-moe',
    ],
    patterns: [QWEN2_WORDS],
  },
  { names: ['laguna'], patterns: [raw`[^\n]+|\n+`, QWEN2_WORDS] },
  { names: ['ufakzeka'], patterns: [raw`${LEAD}\p{L}+|${DIGIT}|${SYMBOLS}[\r\n]*|${SPACES}`] },
  { names: ['seed-coder'], patterns: [raw`${CONTRACTION}|${LEAD}\p{L}+|${DIGIT}|${SYMBOLS}|${SPACES}`] },
  {
    names: ['exaone-moe'],
    patterns: [raw`${CONTRACTION}|${LEAD}\p{L}(?:[\p{L}\p{M}]| \p{L})*|${DIGIT}|${SYMBOLS}[\r\n/]?|${SPACES}`],
  },

  { names: ['gpt-4o', 'llama4', 'kanana2', 'talkie', 'minimax-m2'], patterns: [GPT4O_WORDS] },
  { names: ['granite-embed-multi-97m'], patterns: [GPT4O_WORDS], wholeWords: true },
  { names: ['tiny_aya', 'cohere2moe'], patterns: [raw`\p{Nd}{1,3}(?=(?:\p{Nd}{3})*(?![\p{L}\p{N}_]))`, GPT4O_WORDS], isQuadratic: true },
  { names: ['tekken', 'pixtral', 'nemotron-3.5-embed'], patterns: [byCase(DIGIT)], wholeWords: true, bos: true },
  { names: ['tekken-num3'], patterns: [byCase(THREE_FROM_THE_RIGHT)], wholeWords: true, bos: true, isQuadratic: true },
  {
    names: ['kimi-k2'],
    patterns: [raw`\p{Script=Han}+|${casedWords(`${CONTRACTION}?`, raw`(?!\p{Script=Han})`)}|${THREE_DIGITS}|${SYMBOLS}[\r\n]*|${SPACES}`],
  },
  {
    names: ['youtu'],
    patterns: [`[가-힣ㄱ-ㆎ]+|[！…“”‘’—：；，、-〿︰-﹏]+|[ㄅ-ㄯ]+|${HAN_AND_KANA}`, byCase(DIGIT, `${CONTRACTION}?`)],
    wholeWords: true,
  },
  {
    names: ['flint'],
    patterns: [THREE_DIGITS, HAN_AND_KANA, raw`${casedWords(`${CONTRACTION}?`)}| ?[\p{P}\p{S}]+[\r\n]*|${SPACES}`],
  },

  { names: ['deepseek-v3', 'hunyuan-dense', 'hy_v4', 'joyai-llm'], patterns: [THREE_DIGITS, HAN_AND_KANA, DEEPSEEK3_WORDS] },
  { names: ['spark2_5'], patterns: [THREE_DIGITS, HAN_AND_KANA, afterPunctuation(raw`|[\r\n]|\s+(?!\S)|\s+`), DIGIT] },
  { names: ['afmoe'], patterns: [THREE_FROM_THE_RIGHT, `[${UNSPACED_SCRIPTS}]+`, DEEPSEEK3_WORDS], isQuadratic: true },
  { names: ['deepseek-coder'], patterns: [raw`[\r\n]`, raw`\s?\p{L}+`, raw`\s?\p{P}+`, HAN_AND_HANGUL, DIGIT] },
  {
    names: ['deepseek-llm'],
    patterns: [raw`[\r\n]`, raw`\s?[${CASED_LETTERS}]+`, raw`\s?[!-/:-~！-／：-～‘-‟${'\u3000'}-。]+`, raw`\s+$`, HAN_AND_HANGUL, raw`\p{N}+`],
    isQuadratic: true,
  },
];

/** These are not byte-level. They merge the characters of a whole text, with a mark for spaces, as SentencePiece does. */
export const PIECE_MERGES: readonly string[] = ['gemma4', 'granite-embed-multi-311m', 'sarvam-moe', 'domyn-small'];

/** A family's steps, as tokenizer.json would have them. */
export function wordSteps({ composes, patterns }: WordSplit): { normalizer: unknown; pre_tokenizer: unknown } {
  return {
    normalizer: composes ? { type: 'NFC' } : null,
    pre_tokenizer: {
      type: 'Sequence',
      pretokenizers: [...patterns.map(splitOn), { type: 'ByteLevel', use_regex: false }],
    },
  };
}

/** A pre-tokenizer that makes a word of each match, and of what lies between. */
export function splitOn(pattern: string): object {
  return { type: 'Split', pattern: { Regex: pattern }, behavior: 'Isolated', invert: false };
}
