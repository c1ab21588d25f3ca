import { PLAIN_CHARS, STAND_IN } from '../xgrammar/plain-tokens';
import { charsOf, covers, has, intersect, invert, union, utf8Ranges, type CharSet } from './char-set';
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
 * XGrammar compiles each state that takes letters by trying most of the vocabulary. So only this many that loop, and
 * this many that do not, are written out. The rest share a rule for their characters, and cost time when they are met.
 */
const MAX_WIDE_STATES = 24;

/** Turns regular languages into rules: one for each state of their automata. */
export class Speller {
  readonly rules = new Rules();
  readonly languages = new Languages();
  private readonly wideStates = { looping: 0, passing: 0 };

  spell(language: Language, spelling: Spelling = 'raw'): Rule {
    return this.rules.define(`${spelling} ${language.id}`, () => {
      const steps = this.languages.transitions(language).flatMap(([next, set]) => {
        const chars = this.isWrittenOut(set, next === language)
          ? this.bytesOf(set, spelling)
          : [[this.char(set, spelling)]];
        return chars.map((items) => [...items, this.spell(next, spelling)]);
      });
      return language.hasEmpty ? [spelling === 'json' ? ['"'] : [], ...steps] : steps;
    });
  }

  /** One character of a set. */
  char(set: CharSet, spelling: Spelling): Rule {
    return this.rules.define(`char ${spelling} ${set.join()}`, () => [
      ...this.bytesOf(set, spelling),
      ...(covers(set, PLAIN_CHARS) ? [[{ bytes: [[STAND_IN, STAND_IN] as const] }]] : []),
    ]);
  }

  private isWrittenOut(set: CharSet, loops: boolean): boolean {
    const letters = intersect(set, LETTERS).reduce((count, [low, high]) => count + high - low + 1, 0);
    if (letters <= 12) return true;
    if (!loops && covers(set, PLAIN_CHARS)) return false;
    return ++this.wideStates[loops ? 'looping' : 'passing'] <= MAX_WIDE_STATES;
  }

  private bytesOf(set: CharSet, spelling: Spelling): Item[][] {
    const bare = spelling === 'json' ? intersect(set, invert(MUST_ESCAPE)) : set;
    const ascii = intersect(bare, ASCII);
    const escapes = spelling === 'json' && this.escapes(set);
    return [
      ...(ascii.length > 0 ? [[{ bytes: ascii }]] : []),
      ...utf8Ranges(intersect(bare, invert(ASCII))).map((bytes) => bytes.map((range) => ({ bytes: [range] }))),
      ...(escapes ? [['\\', escapes]] : []),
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
