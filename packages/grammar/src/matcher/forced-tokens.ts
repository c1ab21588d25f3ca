import type { Token, Tokenizer } from '@tokenstep/core';
import type { Matcher } from './matcher';
import type { Position } from './position';

/** The most characters of forced text that are tokenized at once. */
const MAX_FORCED_LENGTH = 512;

/** How many earlier tokens are read along, because a tokenizer splits a text by what comes before it. */
export const CONTEXT_TOKENS = 8;

export interface Forcing {
  readonly matcher: Matcher;
  readonly tokenizer: Tokenizer;
  /** Whether the markers of a reply are written with their special tokens. */
  readonly parseSpecial: boolean;
}

/**
 * The tokens that the tokenizer would give the forced text, however the text goes on. The last characters are left out
 * if they could be part of a token that reaches past them: of `"age": ` the space is, since ` 4` may be one token.
 *
 * @param before - The last few tokens before `position`.
 */
export function forcedTokens(forcing: Forcing, position: Position, before: readonly Token[]): Token[] {
  const { matcher, tokenizer } = forcing;
  const text = matcher.forcedText(position, MAX_FORCED_LENGTH);
  if (text === '') return [];
  const bytes = Buffer.from(text);
  const end = matcher.after(position, bytes) as Position;
  const context = tokenizer.decode(before);

  let tokens = encodeAfter(forcing, context, bytes);
  // Each place where such a token could begin is one way that the text might be split. Only what they share is certain.
  for (let start = 0; start < bytes.length && tokens.length > 0; start++) {
    if (!matcher.hasTokenAcross(bytes.subarray(start), end)) continue;
    const other = encodeAfter(forcing, context, bytes.subarray(0, start));
    const firstDifference = tokens.findIndex((token, index) => token !== other[index]);
    if (firstDifference >= 0) tokens = tokens.slice(0, firstDifference);
  }
  return tokens;
}

/** The tokens of some bytes that go on from `context`, or none if the tokenizer does not spell them exactly. */
function encodeAfter({ matcher, tokenizer, parseSpecial }: Forcing, context: string, bytes: Buffer): Token[] {
  if (bytes.length === 0) return [];
  // The model may have split the context in its own way. And SentencePiece puts a space before a text that stands alone.
  for (const lead of new Set([context, '', '\n'])) {
    const tokens = tokenizer.encode(lead + bytes.toString(), { bos: false, parseSpecial });
    let first = tokens.length;
    let length = 0;
    while (first > 0 && length < bytes.length) length += matcher.vocabulary.bytes[tokens[--first]].length;
    const own = tokens.slice(first);
    if (bytes.equals(Buffer.concat(own.map((token) => matcher.vocabulary.bytes[token])))) return own;
  }
  return [];
}
