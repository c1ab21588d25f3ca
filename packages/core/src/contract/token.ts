import { invalidArgument, TokenstepError } from '../errors';

/** An index into a model's vocabulary. */
export type Token = number;

/** Copies `tokens`, or throws `INVALID_TOKEN` at the first that is outside a vocabulary of `vocabSize`. */
export function checkTokens(tokens: ArrayLike<Token>, vocabSize: number): Token[] {
  const given: unknown = tokens;
  if (typeof given !== 'object' || given === null || !('length' in given)) {
    throw invalidArgument('tokens', 'an array of tokens (text goes through tokenizer.encode first)', given);
  }
  return Array.from(tokens, (token, index) => {
    if (Number.isInteger(token) && token >= 0 && token < vocabSize) return token;
    throw new TokenstepError(
      'INVALID_TOKEN',
      `Token ${String(token)} at index ${index} is outside the vocabulary: use integers from 0 to ${vocabSize - 1}.`,
    );
  });
}
