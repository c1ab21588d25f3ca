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
}

const CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d";

export const GPT2_WORDS = String.raw`${CONTRACTIONS}| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

const SPACES = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;
const LEAD = String.raw`[^\r\n\p{L}\p{N}]?`;

/** @param marks - `\p{M}` where combining marks count as letters. */
function withNumbers(numbers: string, marks = ''): string {
  const letter = marks ? String.raw`[\p{L}${marks}]` : String.raw`\p{L}`;
  return String.raw`(?i:${CONTRACTIONS})|${LEAD}${letter}+|${numbers}| ?[^\s\p{L}${marks}\p{N}]+[\r\n]*|${SPACES}`;
}

/** A capital after a small letter starts a new word. */
function byCase(numbers: string, ending = ''): string {
  const [upper, lower] = [String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`, String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`];
  const words = `${LEAD}${upper}*${lower}+${ending}|${LEAD}${upper}+${lower}*${ending}`;
  return String.raw`${words}|${numbers}| ?[^\s\p{L}\p{N}]+[\r\n/]*|${SPACES}`;
}

export const WORD_SPLITS: readonly WordSplit[] = [
  { names: ['gpt-2'], patterns: [GPT2_WORDS] },
  { names: ['smollm'], patterns: [String.raw`\p{N}`, GPT2_WORDS] },
  {
    names: ['llama-bpe', 'llama3', 'llama-v3'],
    patterns: [withNumbers(String.raw`\p{N}{1,3}`)],
    wholeWords: true,
    bos: true,
  },
  // The converter's name for Llama 3's split with no BOS token, which SmolLM3 has.
  { names: ['smaug-bpe'], patterns: [withNumbers(String.raw`\p{N}{1,3}`)], wholeWords: true },
  { names: ['qwen2', 'deepseek-r1-qwen'], patterns: [withNumbers(String.raw`\p{N}`)], composes: true },
  { names: ['qwen35'], patterns: [withNumbers(String.raw`\p{N}`, String.raw`\p{M}`)], composes: true },
  { names: ['gpt-4o'], patterns: [byCase(String.raw`\p{N}{1,3}`, `(?i:${CONTRACTIONS})?`)] },
  { names: ['tekken'], patterns: [byCase(String.raw`\p{N}`)], wholeWords: true, bos: true },
];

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
