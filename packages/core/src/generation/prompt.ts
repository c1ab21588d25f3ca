import type { Model } from '../contract/model';
import { checkTokens, type Token } from '../contract/token';
import { TokenstepError } from '../errors';
import type { GenerateOptions } from './options';

type PromptOptions = Pick<GenerateOptions, 'prompt' | 'messages' | 'chat'>;

/** The tokens that a generation continues: at least one, and no more than the context holds. */
export function encodePrompt(model: Model, options: PromptOptions): Token[] {
  const tokens = promptTokens(model, options);
  // An empty text counts as empty even where the model would add a BOS to it.
  if (tokens.length === 0 || options.prompt === '') {
    throw new TokenstepError('EMPTY_INPUT', 'The prompt is empty: give some text or at least one token.');
  }
  const { contextLength } = model.info;
  if (tokens.length > contextLength) {
    throw new TokenstepError(
      'CONTEXT_OVERFLOW',
      `The prompt has ${tokens.length} tokens and the context holds ${contextLength}: shorten the prompt.`,
    );
  }
  return tokens;
}

function promptTokens({ tokenizer, info }: Model, { prompt, messages, chat }: PromptOptions): Token[] {
  if (messages !== undefined && prompt === undefined) return tokenizer.encodeChat(messages, chat);
  if (prompt !== undefined && messages === undefined) {
    return typeof prompt === 'string' ? tokenizer.encode(prompt) : checkTokens(prompt, info.vocabSize);
  }
  throw new TokenstepError('INVALID_ARGUMENT', 'Give exactly one of prompt and messages.');
}
