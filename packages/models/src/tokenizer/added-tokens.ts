import type { Token } from '@tokenstep/core';
import { pastLimit } from '../errors';
import { LIMITS } from '../limits';
import type { AddedToken } from './definition';

const WHITE_SPACE = /\p{White_Space}/u;

/** They become one regular expression, whose size and speed these limits bound. */
export function checkAddedTokens(path: string, tokens: readonly AddedToken[]): void {
  if (tokens.length > LIMITS.addedTokens) throw pastLimit(path, LIMITS.addedTokens, 'added tokens');
  if (tokens.some(({ text }) => text.length > LIMITS.addedTokenLength))
    throw pastLimit(path, LIMITS.addedTokenLength, 'characters in an added token');
}

/** A part of a text. */
export interface Stretch {
  readonly text: string;
  /** Whether nothing comes before it, not even an added token. */
  readonly isFirst: boolean;
}

/** Finds a set of added tokens in text: the leftmost first, and then the longest. */
export class TokenFinder {
  /** Matches any of them. */
  readonly pattern: RegExp;
  private readonly byText: ReadonlyMap<string, AddedToken>;

  constructor(tokens: readonly AddedToken[]) {
    this.byText = new Map(tokens.filter(({ text }) => text !== '').map((added) => [added.text, added]));
    const texts = [...this.byText.keys()].sort((a, b) => b.length - a.length);
    this.pattern = new RegExp(
      texts.map((text) => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')).join('|') || '(?!)',
      'g',
    );
  }

  /** The tokens that are found in `text`, and in order the stretches that lie between them. */
  *parts({ text, isFirst }: Stretch): Generator<Token | Stretch> {
    let done = 0;
    for (const { 0: spelling, index } of text.matchAll(this.pattern)) {
      const added = this.byText.get(spelling) as AddedToken;
      let start = index;
      while (added.stripsBefore && start > done && WHITE_SPACE.test(text[start - 1])) start--;
      if (start > done) yield { text: text.slice(done, start), isFirst: isFirst && done === 0 };
      yield added.token;
      done = Math.max(done, index + spelling.length);
      while (added.stripsAfter && done < text.length && WHITE_SPACE.test(text[done])) done++;
    }
    if (done < text.length) yield { text: text.slice(done), isFirst: isFirst && done === 0 };
  }
}
