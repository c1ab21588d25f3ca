import { adaptChat } from '../chat/prompt/adapt-chat';
import { checkTokens } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';
import { decodeTokens } from '../text/text-stream';

/** The one special token of a scripted model, which ends a text or a turn. Tokens 0 to 255 are bytes. */
export const STOP_TOKEN = 256;

export const VOCAB_SIZE = 257;

const utf8 = (text: string): Uint8Array => new TextEncoder().encode(text);

/** A turn is its role, a colon and a space, its content, and the stop token. */
export const byteTokenizer: Tokenizer = {
  hasChatTemplate: true,
  encode: (text) => [...utf8(text)],
  decode: (tokens, options) => decodeTokens(byteTokenizer, tokens, options),
  encodeChat(given, options = {}) {
    const { tools = [], continueLastMessage = false, addGenerationPrompt = !continueLastMessage } = options;
    const { messages } = adaptChat(byteTokenizer, { messages: given, tools }, options);
    const tokens = messages.flatMap(({ role, content }) => [...utf8(`${role}: ${content}`), STOP_TOKEN]);
    if (continueLastMessage) tokens.pop();
    return addGenerationPrompt ? [...tokens, ...utf8('assistant: ')] : tokens;
  },
  tokenBytes(token, options) {
    checkTokens([token], VOCAB_SIZE);
    return token === STOP_TOKEN ? utf8(options?.skipSpecial ? '' : '<stop>') : Uint8Array.of(token);
  },
};
