import type { Token } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';
import { checkChoice, invalidArgument, TokenstepError } from '../errors';
import { checkOptionNames } from '../option-names';
import { encodeFragment } from './fragment';

/** A text with a gap in it. */
export interface InfillOptions {
  /** The text before the gap, which may be empty. */
  prefix: string;
  /** The text after the gap, which may be empty. */
  suffix: string;
  /** Puts the suffix before the prefix, for a model that was trained on that order. Default: false. */
  suffixFirst?: boolean;
}

/** The options of `generate` that make a model fill a gap. */
export interface InfillPrompt {
  /** The prefix and the suffix, each after its marker, and then the marker of the middle. */
  readonly prompt: Token[];
  /** The tokens with which a model ends the middle. Some are not among its usual stop tokens. */
  readonly stopTokens: Token[];
}

/**
 * A fill-in-the-middle prompt. Text that spells a marker or another special token stays text. Throws
 * `UNSUPPORTED_MODEL` if the vocabulary has no such markers.
 *
 * @example
 * ```ts
 * import { fillInTheMiddle, generate, type Model } from '@tokenstep/core';
 *
 * async function complete(model: Model, prefix: string, suffix: string): Promise<string> {
 *   const gap = fillInTheMiddle(model.tokenizer, { prefix, suffix });
 *   return (await generate(model, { ...gap, maxTokens: 64 })).text;
 * }
 * ```
 */
export function fillInTheMiddle(tokenizer: Tokenizer, options: InfillOptions): InfillPrompt {
  checkOptionNames('fillInTheMiddle', options, { prefix: true, suffix: true, suffixFirst: true });
  const { prefix, suffix, suffixFirst = false } = options;
  if (typeof tokenizer.encode !== 'function') throw invalidArgument('tokenizer', "a model's tokenizer", tokenizer);
  if (typeof prefix !== 'string') throw invalidArgument('prefix', 'a string', prefix);
  if (typeof suffix !== 'string') throw invalidArgument('suffix', 'a string', suffix);
  checkChoice('suffixFirst', suffixFirst, [true, false]);

  const roles = tokenizer.specialTokens ?? {};
  const { fimPrefix, fimSuffix, fimMiddle } = roles;
  if (fimPrefix === undefined || fimSuffix === undefined || fimMiddle === undefined) {
    const missing = (['fimPrefix', 'fimSuffix', 'fimMiddle'] as const).filter((role) => roles[role] === undefined);
    throw new TokenstepError(
      'UNSUPPORTED_MODEL',
      `The tokenizer's specialTokens lack ${missing.join(', ')}: use a model that was trained to fill in the middle.`,
    );
  }

  // The unknown token is how some vocabularies encode a rare character, so text may make that one.
  const markers = new Set(Object.values<Token | undefined>({ ...roles, unknown: undefined }));
  const asText = (tokens: Token[]): Token[] => spellOut(tokenizer, tokens, markers);
  // The prefix is the start of a text, so it gets SentencePiece's space, as it did in Code Llama's training.
  const before = [fimPrefix, ...asText(tokenizer.encode(prefix, { bos: false }))];
  const after = [fimSuffix, ...asText(encodeFragment(tokenizer, suffix))];
  const parts = suffixFirst ? [after, before] : [before, after];
  const bosIfWanted = tokenizer.encode('');

  const { eos, endOfTurn, fimPad, fimRepository, fimFileSeparator } = roles;
  const endings = new Set([eos, endOfTurn, fimPad, fimRepository, fimFileSeparator, fimPrefix, fimSuffix, fimMiddle]);
  return {
    prompt: [...bosIfWanted, ...parts.flat(), fimMiddle],
    stopTokens: [...endings].filter((token) => token !== undefined),
  };
}

/**
 * Replaces each marker with ordinary tokens for its text. Some files, Qwen's among them, do not mark these tokens as
 * special, so `encode` makes them from any text that spells them.
 */
function spellOut(tokenizer: Tokenizer, tokens: Token[], markers: ReadonlySet<Token | undefined>): Token[] {
  return tokens.flatMap((token) => {
    if (!markers.has(token)) return [token];
    const [first, ...rest] = tokenizer.decode([token]);
    if (rest.length === 0) return [token];
    const pieces = [first, rest.join('')].flatMap((piece) => encodeFragment(tokenizer, piece));
    return spellOut(tokenizer, pieces, markers);
  });
}
