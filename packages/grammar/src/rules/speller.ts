import { COUNTING, PLAIN_CHARS, STAND_IN } from '../xgrammar/plain-tokens';
import { charsOf, covers, has, intersect, invert, sizeOf, union, utf8Ranges, type CharSet } from './char-set';
import { Languages, type Language } from './languages';
import { regexLanguage } from './regex';
import { Rules, type Item, type Rule } from './rules';

/** As they are, or as the rest of a JSON string, with escapes and the closing quote. */
export type Spelling = 'raw' | 'json';

const ASCII: CharSet = [[0, 0x7f]];
const MUST_ESCAPE = union([[0, 0x1f], ...charsOf('"\\')]);
const LETTERS = union([
  [0x41, 0x5a],
  [0x61, 0x7a],
]);

/** `\u` escapes of the characters beyond ASCII, with surrogates only in pairs. */
const WIDE_ESCAPE = String.raw`u(?!00[0-7]|[dD][89a-fA-F])H{4}|u[dD][89abAB]HH\\u[dD][c-fC-F]HH`.replaceAll(
  'H',
  '[0-9a-fA-F]',
);

/**
 * XGrammar compiles a state by trying every token that it could begin, which for one that takes most letters is most of
 * the vocabulary. So only this many states of each kind are written out. The rest share a rule for their characters,
 * and cost time when they are met.
 */
const MAX_WRITTEN_OUT = { wideLoop: 24, wide: 24, narrow: 256 };

const byte = (value: number): Item[] => [{ bytes: [[value, value]] }];

/** Turns regular languages into rules: one for each state of their automata. */
export class Speller {
  readonly rules = new Rules();
  readonly languages = new Languages();
  private readonly room = { ...MAX_WRITTEN_OUT };

  spell(language: Language, spelling: Spelling = 'raw'): Rule {
    return this.rules.define(`${spelling} ${language.id}`, () => {
      const steps = this.languages.transitions(language).flatMap(([next, set]) => {
        const isCounted = next !== language && covers(set, PLAIN_CHARS) && this.onlyCounts(next);
        const isWrittenOut = !isCounted && this.hasRoom(set, next === language);
        const chars = isWrittenOut ? this.bytesOf(set, spelling) : [[this.char(set, spelling, isCounted)]];
        return chars.map((items) => [...items, this.spell(next, spelling)]);
      });
      return language.hasEmpty ? [spelling === 'json' ? ['"'] : [], ...steps] : steps;
    });
  }

  /**
   * One character of a set. It is behind a second rule, or XGrammar would write it out wherever it is used.
   *
   * @param isCounted - Whether all plain characters are alike, here and in what follows.
   */
  char(set: CharSet, spelling: Spelling, isCounted: boolean): Rule {
    return this.rules.define(`char ${spelling} ${String([isCounted, set])}`, () => [
      [this.rules.choice(...this.bytesOf(set, spelling), ...(isCounted ? [byte(COUNTING)] : []))],
    ]);
  }

  /** Whether it matters only how many plain characters come next, as far as a token is likely to reach. */
  private onlyCounts(language: Language, reach = 8): boolean {
    const steps = this.languages.transitions(language).filter(([, set]) => intersect(set, PLAIN_CHARS).length > 0);
    return steps.every(([next, set]) => covers(set, PLAIN_CHARS) && (reach === 0 || this.onlyCounts(next, reach - 1)));
  }

  private hasRoom(set: CharSet, loops: boolean): boolean {
    if (sizeOf(set) <= 2) return true;
    const isNarrow = sizeOf(intersect(set, LETTERS)) <= 12 && sizeOf(set) <= 128;
    return this.room[isNarrow ? 'narrow' : loops ? 'wideLoop' : 'wide']-- > 0;
  }

  private bytesOf(set: CharSet, spelling: Spelling): Item[][] {
    const bare = spelling === 'json' ? intersect(set, invert(MUST_ESCAPE)) : set;
    const ascii = intersect(bare, ASCII);
    const escapes = spelling === 'json' && this.escapes(set);
    return [
      ...(ascii.length > 0 ? [[{ bytes: ascii }]] : []),
      ...utf8Ranges(intersect(bare, invert(ASCII))).map((bytes) => bytes.map((range) => ({ bytes: [range] }))),
      ...(escapes ? [['\\', escapes]] : []),
      ...(covers(set, PLAIN_CHARS) ? [byte(STAND_IN)] : []),
    ];
  }

  /** What may follow a backslash, if anything. */
  private escapes(set: CharSet): Rule | undefined {
    const escaped = intersect(set, MUST_ESCAPE);
    const isWide = covers(set, invert(ASCII));
    if (escaped.length === 0 && !isWide) return undefined;
    const hasSlash = has(set, 0x2f);
    return this.rules.define(`escapes ${escaped.join()} ${String([isWide, hasSlash])}`, () => {
      const { languages } = this;
      const chars = escaped.flatMap(([low, high]) => Array.from({ length: high - low + 1 }, (_, step) => low + step));
      const texts = [
        ...chars.map((char) => JSON.stringify(String.fromCharCode(char)).slice(2, -1)),
        ...(hasSlash ? ['/'] : []),
      ];
      const wide = isWide ? regexLanguage(languages, WIDE_ESCAPE) : languages.none;
      return [[this.spell(languages.or(wide, ...texts.map((text) => languages.text(text))))]];
    });
  }
}
