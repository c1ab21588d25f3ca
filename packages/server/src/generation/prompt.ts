import { TokenstepError, type Model, type Token } from '@tokenstep/core';
import { encodePrompt } from '@tokenstep/core/authoring';
import { invalidValue } from '../api-error';

/** The tokens of the parameter `param`, unless the model cannot continue them. `encode` may stop early, past `limit`. */
export function promptTokens(
  model: Model,
  param: string,
  encode: (limit: number) => readonly Token[],
): readonly Token[] {
  try {
    return encodePrompt(model, { prompt: encode(model.info.contextLength) }).tokens;
  } catch (error) {
    return rethrowOverflow(model, param, error);
  }
}

/** Clients look for OpenAI's code to know that they must shorten a conversation. Any other error is thrown as it is. */
export function rethrowOverflow({ info }: Model, param: string, error: unknown): never {
  if (!(error instanceof TokenstepError && error.code === 'CONTEXT_OVERFLOW')) throw error;
  const problem = `takes more than the ${info.contextLength} tokens that the model's context holds: shorten it`;
  throw invalidValue(param, problem, 'context_length_exceeded');
}
