import type { Message } from '../contract/chat';
import type { Model } from '../contract/model';
import { checkTokens, type Token } from '../contract/token';
import { checkInteger, TokenstepError } from '../errors';
import type { GenerateOptions } from './options';
import { Window } from './window';

/** The options of a generation that decide its prompt. */
export type PromptOptions = Pick<
  GenerateOptions,
  'prompt' | 'messages' | 'chat' | 'dropTurns' | 'maxTokens' | 'window'
>;

/** What a generation continues. */
export interface Prompt {
  /** Its tokens. */
  readonly tokens: readonly Token[];
  /** How many messages `dropTurns` left out. */
  readonly droppedMessages: number;
}

/** The tokens that a generation continues: at least one, and unless the window slides, no more than it holds. */
export function encodePrompt(model: Model, options: PromptOptions): Prompt {
  const window = new Window(model.info.contextLength, options.window);
  const prompt = promptOf(model, window, options);
  const { length } = prompt.tokens;
  // An empty text counts as empty even where the model would add a BOS to it.
  if (length === 0 || options.prompt === '') {
    throw new TokenstepError('EMPTY_INPUT', 'The prompt is empty: give some text or at least one token.');
  }
  if (length > window.size && !window.slides) {
    throw new TokenstepError(
      'CONTEXT_OVERFLOW',
      `The prompt has ${length} tokens and the context holds ${window.size}: shorten it, or use a sliding window.`,
    );
  }
  return prompt;
}

function promptOf(model: Model, window: Window, options: PromptOptions): Prompt {
  const { prompt, messages, chat, dropTurns, maxTokens = Infinity } = options;
  const limit = window.slides ? Infinity : window.size;
  if (prompt !== undefined && messages === undefined) {
    const tokens =
      typeof prompt === 'string'
        ? model.tokenizer.encode(prompt, { limit })
        : checkTokens(prompt, model.info.vocabSize);
    return { tokens, droppedMessages: 0 };
  }
  if (messages === undefined || prompt !== undefined) {
    throw new TokenstepError('INVALID_ARGUMENT', 'Give exactly one of prompt and messages.');
  }
  const encode = (kept: readonly Message[]): Prompt => ({
    tokens: model.tokenizer.encodeChat(kept, { limit: dropTurns ? Infinity : limit, ...chat }),
    droppedMessages: messages.length - kept.length,
  });
  if (!dropTurns || window.size === Infinity) return encode(messages);
  const { reserve = Math.min(maxTokens, window.size >> 2) } = dropTurns === true ? {} : dropTurns;
  checkInteger('dropTurns.reserve', reserve, 0, window.size - 1);
  return fitTurns(messages, window.size - reserve, encode);
}

/** Drops the fewest turns that make the prompt fit, and never the last. A turn starts at a user's message. */
function fitTurns(messages: readonly Message[], room: number, encode: (kept: readonly Message[]) => Prompt): Prompt {
  const whole = encode(messages);
  const starts = messages.flatMap(({ role }, index) => (role === 'user' && index > 0 ? [index] : []));
  if (whole.tokens.length <= room || starts.length === 0) return whole;
  const from = (turn: number): Prompt =>
    encode(messages.filter(({ role }, index) => index >= starts[turn] || role === 'system' || role === 'developer'));
  let [low, high] = [0, starts.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (from(middle).tokens.length <= room) high = middle;
    else low = middle + 1;
  }
  return from(low);
}
