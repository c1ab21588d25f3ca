import { TokenstepError, type Model, type Token } from '@tokenstep/core';
import { encodePrompt, encodeText } from '@tokenstep/core/authoring';
import { invalidValue, type ApiError } from '../api-error';
import type { Job } from './job';

/** The tokens of a raw prompt, unless the model cannot continue them. Whoever writes one writes its special tokens too. */
export async function promptTokens(
  { model, signal }: Job,
  given: string | readonly Token[],
): Promise<readonly Token[]> {
  try {
    const how = { parseSpecial: true, limit: model.info.contextLength };
    const prompt = typeof given === 'string' ? await encodeText(model.tokenizer, given, how, signal) : given;
    return (await encodePrompt(model, { prompt })).tokens;
  } catch (error) {
    return rethrowOverflow(model, 'prompt', error);
  }
}

/** Any other error is thrown as it is. */
export function rethrowOverflow(model: Model, param: string, error: unknown): never {
  if (!(error instanceof TokenstepError && error.code === 'CONTEXT_OVERFLOW')) throw error;
  throw contextOverflow(model, param);
}

/** Clients look for OpenAI's code to know that they must shorten a conversation. */
export function contextOverflow({ info }: Model, param: string): ApiError {
  const problem = `takes more than the ${info.contextLength} tokens that the model's context holds: shorten it`;
  return invalidValue(param, problem, 'context_length_exceeded');
}
