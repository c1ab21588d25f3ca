import type { Token } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';

/**
 * The tokens of a text that follows other tokens. They have no BOS, and not the space that SentencePiece puts in front
 * of a whole text.
 */
export function encodeFragment(tokenizer: Tokenizer, text: string): Token[] {
  const encode = (part: string): Token[] => tokenizer.encode(part, { bos: false });
  const lineBreak = encode('\n');
  const addsSpace = tokenizer.decode(lineBreak) === ' \n';
  if (!addsSpace) return encode(text);
  // A line break in front takes the space. These vocabularies spell it as a byte, which merges with nothing.
  const tokens = encode(`\n${text}`);
  return sharedLength(tokens, lineBreak) === lineBreak.length ? tokens.slice(lineBreak.length) : encode(text);
}

/** How many tokens two lists have in common at their start. */
export function sharedLength(one: readonly Token[], other: readonly Token[]): number {
  const differing = one.findIndex((token, position) => token !== other[position]);
  return differing < 0 ? one.length : differing;
}
