// Finds which token plays each role. A file's own settings come first, and the rest are known by their spelling.
import type { SpecialTokens, Token } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import { isIndex, isText, type Settings } from '../files/settings';

type Role = keyof SpecialTokens;

/** Where to look for the token of one role. */
interface Clues {
  /** The key of tokenizer_config.json or special_tokens_map.json that gives its text, as `transformers` reads it. */
  readonly setting?: string;
  /** The keys `tokenizer.ggml.<name>_token_id` that give its number. */
  readonly gguf: readonly string[];
  /** What it is called in the families that llama.cpp knows. */
  readonly spellings?: readonly string[];
}

const TURN_ENDINGS = [
  '<|eot_id|>',
  '<|im_end|>',
  '<|return|>',
  '<|end|>',
  '<end_of_turn>',
  '<turn|>',
  '<end_of_utterance>',
  '[EOT]',
];
const TEXT_ENDINGS = ['<EOT>', '▁<EOT>', '<|endoftext|>', '<|end_of_text|>', '<｜end▁of▁sentence｜>'];

/** The spellings that several families give a fill-in-the-middle marker. */
const usualSpellings = (part: string): string[] => [`<|fim_${part}|>`, `<fim-${part}>`, `<fim_${part}>`];

const CLUES: Readonly<Record<Role, Clues>> = {
  bos: { setting: 'bos_token', gguf: ['bos'] },
  eos: { setting: 'eos_token', gguf: ['eos'] },
  endOfTurn: { setting: 'eot_token', gguf: ['eot'], spellings: [...TURN_ENDINGS, ...TEXT_ENDINGS] },
  endOfMessage: { gguf: ['eom'], spellings: ['<|eom_id|>'] },
  pad: { setting: 'pad_token', gguf: ['padding'] },
  unknown: { setting: 'unk_token', gguf: ['unknown'] },
  // GGUF's own name for this key is misspelled.
  separator: { setting: 'sep_token', gguf: ['seperator'] },
  mask: { setting: 'mask_token', gguf: ['mask'] },
  fimPrefix: {
    setting: 'prefix_token',
    gguf: ['fim_pre', 'prefix'],
    spellings: [...usualSpellings('prefix'), '<｜fim▁begin｜>', '▁<PRE>', '<PRE>', '<|code_prefix|>', '<|prefix|>'],
  },
  fimSuffix: {
    setting: 'suffix_token',
    gguf: ['fim_suf', 'suffix'],
    spellings: [...usualSpellings('suffix'), '<｜fim▁hole｜>', '▁<SUF>', '<SUF>', '<|code_suffix|>', '<|suffix|>'],
  },
  fimMiddle: {
    setting: 'middle_token',
    gguf: ['fim_mid', 'middle'],
    spellings: [...usualSpellings('middle'), '<｜fim▁end｜>', '▁<MID>', '<MID>', '<|code_middle|>', '<|middle|>'],
  },
  fimPad: { gguf: ['fim_pad'], spellings: [...usualSpellings('pad'), '<PAD>'] },
  fimRepository: {
    gguf: ['fim_rep'],
    spellings: ['<|fim_repo|>', '<|repo_name|>', '<fim-repo>', '<REPO>', '<reponame>', '<repo_name>'],
  },
  fimFileSeparator: { gguf: ['fim_sep'], spellings: ['<|file_sep|>', '<file_sep>', '<|file_separator|>'] },
};

const ALL_SPELLINGS = new Set(Object.values(CLUES).flatMap(({ spellings = [] }) => spellings));

type Lookup = (text: string) => Token | undefined;

/** By model type, the keys that `transformers` takes to be `<|endoftext|>` if the files leave them out. */
const END_OF_TEXT_BY_DEFAULT = new Map<unknown, readonly string[]>([
  ['gpt2', ['bos_token', 'eos_token', 'unk_token']],
  ['qwen2', ['eos_token', 'pad_token', 'unk_token']],
]);

/**
 * @param namings - The files that may name tokens, of which the first wins.
 * @param spelled - Gives the token that has a text.
 */
export function specialTokensOfFolder(
  namings: readonly Settings[],
  modelConfig: Settings,
  spelled: Lookup,
): SpecialTokens {
  const defaults = END_OF_TEXT_BY_DEFAULT.get(modelConfig.get('model_type')) ?? [];

  function declared({ setting }: Clues): Token | undefined {
    if (setting === undefined) return undefined;
    // A key that is null says that there is no such token, so only one that is missing has a default.
    const given = namings.map(({ values }) => values[setting]).filter((value) => value !== undefined);
    if (given.length > 0) {
      const text = given.map((value) => (isRecord(value) ? value.content : value)).find(isText);
      return text === undefined ? undefined : spelled(text);
    }
    const byDefault = defaults.includes(setting) ? spelled('<|endoftext|>') : undefined;
    return byDefault ?? [modelConfig.get(`${setting}_id`)].flat().find(isIndex);
  }

  return findRoles(declared, spelled);
}

/** @param numbered - Gives the token of a name such as `eos`, from the file's keys or their defaults. */
export function specialTokensOfGguf(numbered: Lookup, texts: readonly string[]): SpecialTokens {
  const spelled = new Map<string, Token>();
  texts.forEach((text, token) => {
    if (ALL_SPELLINGS.has(text)) spelled.set(text, token);
  });
  const isToken = (value: unknown): value is Token => isIndex(value) && value < texts.length;
  return findRoles(
    ({ gguf }) => gguf.map(numbered).find(isToken),
    (text) => spelled.get(text),
  );
}

/** Leaves out the tokens for which the model has no logit. */
export function withinVocabulary(roles: SpecialTokens, vocabSize: number): SpecialTokens {
  const entries = Object.entries<Token | undefined>({ ...roles });
  return Object.freeze(Object.fromEntries(entries.filter(([, token]) => token !== undefined && token < vocabSize)));
}

function findRoles(declared: (clues: Clues) => Token | undefined, spelled: Lookup): SpecialTokens {
  const find = (clues: Clues): Token | undefined => declared(clues) ?? clues.spellings?.map(spelled).find(isIndex);
  const roles: SpecialTokens = Object.fromEntries(Object.entries(CLUES).map(([role, clues]) => [role, find(clues)]));
  // A vocabulary that was inherited may have the endings of several chat formats. The one in use is the model's EOS.
  const eosEndsTurns = roles.eos !== undefined && TURN_ENDINGS.map(spelled).includes(roles.eos);
  return eosEndsTurns ? { ...roles, endOfTurn: roles.eos } : roles;
}
