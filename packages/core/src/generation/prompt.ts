import { isInstruction, type Message } from '../contract/chat';
import { checkGenerates, type Model } from '../contract/model';
import { checkTokens, type Token } from '../contract/token';
import type { EncodeOptions, Tokenizer } from '../contract/tokenizer';
import { checkInteger, TokenstepError } from '../errors';
import { checkOptionNames } from '../option-names';
import { ContextWindow } from './context-window';
import type { GenerateOptions } from './options';

/** The options of a generation that decide its prompt. */
export type PromptOptions = Pick<
  GenerateOptions,
  'prompt' | 'messages' | 'chat' | 'dropTurns' | 'maxTokens' | 'window' | 'signal'
>;

/** What a generation continues. */
export interface Prompt {
  /** Its tokens. */
  readonly tokens: readonly Token[];
  /** How many messages `dropTurns` left out. */
  readonly droppedMessages: number;
}

/** The tokens that a generation continues: at least one, and unless the window slides, no more than it holds. */
export async function encodePrompt(model: Model, options: PromptOptions): Promise<Prompt> {
  checkGenerates(model.info);
  const window = new ContextWindow(model.info.contextLength, options.window);
  const prompt = await promptOf(model, window, options);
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

/** The tokens of a text, without holding up the event loop if the tokenizer can help it. */
export async function encodeText(
  tokenizer: Tokenizer,
  text: string,
  options?: EncodeOptions,
  signal?: AbortSignal,
): Promise<Token[]> {
  return tokenizer.encodeAsync?.(text, options, signal) ?? tokenizer.encode(text, options);
}

async function promptOf({ tokenizer, info }: Model, window: ContextWindow, options: PromptOptions): Promise<Prompt> {
  const { prompt, messages, chat, dropTurns, maxTokens = Infinity, signal } = options;
  const limit = window.slides ? Infinity : window.size;
  if (prompt !== undefined && messages === undefined) {
    const tokens =
      typeof prompt === 'string'
        ? await encodeText(tokenizer, prompt, { limit }, signal)
        : checkTokens(prompt, info.vocabSize);
    return { tokens, droppedMessages: 0 };
  }
  if (messages === undefined || prompt !== undefined) {
    throw new TokenstepError('INVALID_ARGUMENT', 'Give exactly one of prompt and messages.');
  }
  const how = { limit: dropTurns ? Infinity : limit, ...chat };
  const count = (messages as Partial<typeof messages> | null)?.length ?? 0;
  const encode = async (kept: readonly Message[]): Promise<Prompt> => ({
    tokens: await (tokenizer.encodeChatAsync?.(kept, how, signal) ?? tokenizer.encodeChat(kept, how)),
    droppedMessages: count - kept.length,
  });
  if (!dropTurns || window.size === Infinity) return encode(messages);
  if (dropTurns !== true) checkOptionNames('dropTurns', dropTurns, { reserve: true });
  const { reserve = Math.min(maxTokens, window.size >> 2) } = dropTurns === true ? {} : dropTurns;
  checkInteger('dropTurns.reserve', reserve, 0, window.size - 1);
  return fitTurns([...messages], window.size - reserve, encode);
}

/** Drops the fewest turns that make the prompt fit, and never the last. A turn starts at a user's message. */
async function fitTurns(
  messages: readonly Message[],
  room: number,
  encode: (kept: readonly Message[]) => Promise<Prompt>,
): Promise<Prompt> {
  const whole = await encode(messages);
  const starts = messages.flatMap(({ role }, index) => (role === 'user' && index > 0 ? [index] : []));
  if (whole.tokens.length <= room || starts.length === 0) return whole;
  const from = (turn: number): Promise<Prompt> =>
    encode(messages.filter((message, index) => index >= starts[turn] || isInstruction(message)));
  let [low, high] = [0, starts.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((await from(middle)).tokens.length <= room) high = middle;
    else low = middle + 1;
  }
  return from(low);
}
