import { TokenstepError } from '@tokenstep/core';
import { ANY_CHAR, codePoints, invert, union, withoutSurrogates, type CharSet, type Range } from '../language/char-set';
import { checkDepth, checkLength, LIMITS } from '../limits';
import type { Work } from '../work';

export type Expression =
  | { readonly kind: 'text'; readonly text: string }
  | { readonly kind: 'chars'; readonly set: CharSet }
  | { readonly kind: 'name'; readonly name: string }
  | { readonly kind: 'repeat'; readonly of: Expression; readonly min: number; readonly max: number }
  | { readonly kind: 'choice'; readonly alternatives: readonly Expression[][] };

const SPACE = /(?:\s|#.*)*/y;
const ESCAPE = /\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|U(000[\da-fA-F]{5}|0010[\da-fA-F]{4})|([nrt"\\[\]-]))/y;
const QUANTIFIER = /([*+?])|\{\s*(\d+)\s*(?:(,)\s*(\d*)\s*)?\}/y;
const CONTROLS: Partial<Record<string, string>> = { n: '\n', r: '\r', t: '\t' };

/** The rules of a grammar in llama.cpp's notation, by name. */
export function* parseGbnf(source: string): Work<Map<string, Expression>> {
  checkLength(source, LIMITS.gbnfLength);
  let position = 0;

  function fail(expected: string): never {
    const line = source.slice(0, position).split('\n').length;
    const found = JSON.stringify(source.slice(position, position + 20));
    throw new TokenstepError('INVALID_GRAMMAR', `Line ${line} of the GBNF has ${found}: write ${expected} there.`);
  }

  function take(pattern: RegExp): (string | undefined)[] | null {
    pattern.lastIndex = position;
    const match = pattern.exec(source);
    if (match) position = pattern.lastIndex;
    return match;
  }

  const word = (pattern: RegExp): ReturnType<typeof take> => take(SPACE) && take(pattern);

  function char(): number {
    const [escape, byte, short, long, letter] = take(ESCAPE) ?? [];
    if (escape && letter === undefined) return parseInt(byte ?? short ?? long ?? '', 16);
    const text = letter === undefined ? take(/[^\\]/uy)?.[0] : (CONTROLS[letter] ?? letter);
    return codePoints(text ?? fail('a character, a known escape or a closing mark'))[0];
  }

  function* atom(depth: number): Work<Expression | undefined> {
    if (word(/"/y)) {
      let text = '';
      while (!take(/"/y)) {
        text += take(/[^"\\]+/y)?.[0] ?? String.fromCodePoint(char());
        yield;
      }
      return { kind: 'text', text };
    }
    if (take(/\[/y)) {
      const [isNegated, ranges] = [take(/\^/y), [] as Range[]];
      while (!take(/]/y)) {
        const low = char();
        const high = take(/-(?!])/y) ? char() : low;
        ranges.push(high < low ? fail('a range from low to high') : [low, high]);
        yield;
      }
      return { kind: 'chars', set: isNegated ? invert(union(ranges)) : withoutSurrogates(union(ranges)) };
    }
    if (take(/\./y)) return { kind: 'chars', set: ANY_CHAR };
    if (take(/\(/y)) {
      const group = yield* choice(depth + 1);
      return word(/\)/y) ? group : fail('a closing parenthesis');
    }
    // A name before `::=` begins the next rule.
    const name = take(/[\w-]+(?![\w-]|\s*::=)/y)?.[0];
    return name === undefined ? undefined : { kind: 'name', name };
  }

  function repeated(of: Expression, depth: number): Expression {
    checkDepth(depth);
    const [quantifier, sign, least, comma, most] = word(QUANTIFIER) ?? [];
    if (!quantifier) return of;
    const min = Number(least ?? sign === '+');
    const max = sign === '?' ? 1 : sign || most === '' ? Infinity : Number(comma ? most : least);
    if (!Number.isSafeInteger(min) || max < min) fail('a count from low to high');
    return repeated({ kind: 'repeat', of, min, max }, depth + 1);
  }

  function* choice(depth: number): Work<Expression> {
    checkDepth(depth);
    const alternatives: Expression[][] = [];
    do {
      const items: Expression[] = [];
      for (let item; (item = yield* atom(depth));) {
        items.push(repeated(item, depth));
        yield;
      }
      alternatives.push(items);
      yield;
    } while (word(/\|/y));
    return { kind: 'choice', alternatives };
  }

  const rules = new Map<string, Expression>();
  while (!word(/$/y)) {
    const name = take(/([\w-]+)\s*::=/y)?.[1] ?? fail('a rule, as in name ::= "text"');
    if (rules.has(name)) fail(`no second rule ${name}`);
    rules.set(name, yield* choice(0));
  }
  return rules;
}
