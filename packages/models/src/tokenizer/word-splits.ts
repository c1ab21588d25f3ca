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

const withNumbers = (numbers: string): string =>
  String.raw`(?i:${CONTRACTIONS})|[^\r\n\p{L}\p{N}]?\p{L}+|${numbers}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

export const WORD_SPLITS: readonly WordSplit[] = [
  { names: ['gpt-2'], patterns: [GPT2_WORDS] },
  { names: ['smollm'], patterns: [String.raw`\p{N}`, GPT2_WORDS] },
  {
    names: ['llama-bpe', 'llama3', 'llama-v3'],
    patterns: [withNumbers(String.raw`\p{N}{1,3}`)],
    wholeWords: true,
    bos: true,
  },
  { names: ['qwen2', 'deepseek-r1-qwen'], patterns: [withNumbers(String.raw`\p{N}`)], composes: true },
];

/** A pre-tokenizer that makes a word of each match, and of what lies between. */
export function splitOn(pattern: string): object {
  return { type: 'Split', pattern: { Regex: pattern }, behavior: 'Isolated', invert: false };
}
