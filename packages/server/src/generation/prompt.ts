import { TokenstepError, type Model, type Token } from '@tokenstep/core';
import { checkTokens } from '@tokenstep/core/authoring';
import { invalidValue } from '../api-error';

/** The tokens of the parameter `param`, unless the model cannot continue them. `encode` may stop early, past `limit`. */
export function promptTokens({ info }: Model, param: string, encode: (limit: number) => readonly Token[]): Token[] {
  const { contextLength, vocabSize } = info;
  let taken = `more than ${contextLength}`;
  try {
    const tokens = encode(contextLength);
    if (tokens.length <= contextLength) return checkTokens(tokens, vocabSize);
    taken = String(tokens.length);
  } catch (error) {
    if (!(error instanceof TokenstepError && error.code === 'CONTEXT_OVERFLOW')) throw error;
  }
  const problem = `takes ${taken} tokens, and the model's context holds ${contextLength}: shorten it`;
  throw invalidValue(param, problem, 'context_length_exceeded');
}
