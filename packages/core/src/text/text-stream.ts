import type { Token } from '../contract/token';
import type { DecodeOptions, Tokenizer } from '../contract/tokenizer';
import { checkOptionNames } from '../option-names';

/** Decodes tokens as they come. Its pieces add up to `tokenizer.decode` of them all, and none splits a character. */
export interface TextStream {
  /** The text that `token` completes, which is empty while a character is unfinished. */
  push(token: Token): string;
  /** Ends the stream. An unfinished character comes out as U+FFFD. */
  flush(): string;
}

/** Starts a {@link TextStream}. */
export function createTextStream(tokenizer: Pick<Tokenizer, 'tokenBytes'>, options?: DecodeOptions): TextStream {
  checkOptionNames('Decoding', options ?? {}, { skipSpecial: true });
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  return {
    push: (token) => decoder.decode(tokenizer.tokenBytes(token, options), { stream: true }),
    flush: () => decoder.decode(),
  };
}

/** For authors of tokenizers: `decode` in terms of `tokenBytes`, so that it agrees with a {@link TextStream}. */
export function decodeTokens(
  tokenizer: Pick<Tokenizer, 'tokenBytes'>,
  tokens: ArrayLike<Token>,
  options?: DecodeOptions,
): string {
  const text = createTextStream(tokenizer, options);
  return Array.from(tokens, (token) => text.push(token)).join('') + text.flush();
}
