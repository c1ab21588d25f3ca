import type { Token } from '@tokenstep/core';
import { charsOf, codePoints, has, invert, union } from '../rules/char-set';
import type { Matcher } from './binding';

/** The characters that are alike to a JSON string, to `.` and to the start of a marker. */
export const PLAIN_CHARS = invert(union([[0, 0x1f], ...charsOf('"\\<\u2028\u2029\ufffd')]));

/** A byte that UTF-8 never has. A rule that takes any plain character takes this too. */
export const STAND_IN = 0xff;

/** Another such byte, which a rule takes to say that masks there are to come from {@link PlainTokens}. */
export const COUNTING = 0xfe;

interface Group {
  readonly tail: Uint8Array;
  readonly tokens: Token[];
}

/**
 * Masks for the states that count characters, as in a string with a `maxLength`. XGrammar would try each token there,
 * either for every count when it compiles or at every step. But tokens that begin with as many plain characters, and
 * go on alike, share their fate. So one of each group is tried, with stand-ins for those characters.
 */
export class PlainTokens {
  /** By the number of plain characters, and then by the bytes after them. */
  private readonly groups: (Map<string, Group> | undefined)[] = [];

  constructor(vocabulary: readonly Uint8Array[]) {
    const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
    vocabulary.forEach((bytes, token) => {
      if (bytes.length === 0) return;
      const chars = codePoints(decoder.decode(bytes));
      const end = chars.findIndex((char) => !has(PLAIN_CHARS, char));
      const count = end < 0 ? chars.length : end;
      this.add(count, bytes.subarray(Buffer.byteLength(String.fromCodePoint(...chars.slice(0, count)))), token);
      // Another branch of the grammar may want a certain character here, and single bytes can spell any.
      if (count === 1 && bytes.length === 1) this.add(0, bytes, token);
    });
  }

  static areWanted(matcher: Matcher): boolean {
    return wouldAccept(matcher, Uint8Array.of(COUNTING));
  }

  /** Sets the bits of the tokens that may come next. */
  fill(matcher: Matcher, mask: Int32Array): void {
    let count = 0;
    for (; count < this.groups.length; count++) {
      for (const { tail, tokens } of this.groups[count]?.values() ?? []) {
        if (tail.length > 0 && !wouldAccept(matcher, tail)) continue;
        for (const token of tokens) mask[token >> 5] |= 1 << token;
      }
      if (!matcher.AcceptString(Uint8Array.of(STAND_IN), false)) break;
    }
    matcher.Rollback(count);
  }

  private add(count: number, tail: Uint8Array, token: Token): void {
    const groups = (this.groups[count] ??= new Map<string, Group>());
    const key = tail.join();
    const group = groups.get(key) ?? { tail, tokens: [] };
    groups.set(key, group);
    group.tokens.push(token);
  }
}

function wouldAccept(matcher: Matcher, bytes: Uint8Array): boolean {
  const isAccepted = matcher.AcceptString(bytes, false);
  if (isAccepted) matcher.Rollback(1);
  return isAccepted;
}
