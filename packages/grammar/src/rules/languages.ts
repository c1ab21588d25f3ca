import { Budget } from './budget';
import { ANY_CHAR, codePoints, has, intersect, union, type CharSet, type Range } from './char-set';

type Form =
  | { readonly kind: 'empty' }
  | { readonly kind: 'chars'; readonly set: CharSet }
  | { readonly kind: 'then'; readonly first: Language; readonly rest: Language }
  | { readonly kind: 'repeat'; readonly of: Language; readonly min: number; readonly max: number }
  | { readonly kind: 'not'; readonly of: Language }
  | { readonly kind: 'or' | 'and'; readonly parts: readonly Language[] };

/** A regular set of texts. Two that are built alike are the same object. */
export type Language = Form & { readonly id: number; readonly hasEmpty: boolean };

type Transitions = readonly (readonly [Language, CharSet])[];

/**
 * Regular languages with intersection and complement, which is how a pattern, a format and a length all hold at once.
 * What is left of a language after a character is again a language (Brzozowski's derivative), so languages are also the
 * states of their own automaton.
 */
export class Languages {
  private readonly known = new Map<string, Language>();
  private readonly steps = new Map<Language, Transitions>();
  private readonly work = new Budget(2_000_000, 'steps to read its patterns');
  /** No text at all. */
  readonly none = this.intern('|', { kind: 'or', parts: [] }, false);
  /** The empty text. */
  readonly empty = this.intern('', { kind: 'empty' }, true);
  readonly anyChar = this.chars(ANY_CHAR);
  readonly all = this.repeat(this.anyChar, 0);

  chars(given: CharSet): Language {
    const set = intersect(given, ANY_CHAR);
    return set.length === 0 ? this.none : this.intern(`[${set.join()}`, { kind: 'chars', set }, false);
  }

  text(text: string): Language {
    return codePoints(text).reduceRight((rest, char) => this.then(this.chars([[char, char]]), rest), this.empty);
  }

  containing(text: string): Language {
    return this.then(this.all, this.text(text), this.all);
  }

  then(...parts: Language[]): Language {
    return parts.reduceRight((rest, first) => {
      if (first === this.none || rest === this.empty) return first;
      if (rest === this.none || first === this.empty) return rest;
      return this.intern(`${first.id} ${rest.id}`, { kind: 'then', first, rest }, first.hasEmpty && rest.hasEmpty);
    }, this.empty);
  }

  repeat(of: Language, min: number, max = Infinity): Language {
    if (min > max) return this.none;
    if (max === 0 || of === this.empty) return this.empty;
    if (of === this.none) return min === 0 ? this.empty : of;
    if (of.hasEmpty) min = 0;
    return this.intern(`${of.id}{${min},${max}`, { kind: 'repeat', of, min, max }, min === 0);
  }

  not(of: Language): Language {
    if (of === this.none || of === this.all) return of === this.none ? this.all : this.none;
    return this.intern(`!${of.id}`, { kind: 'not', of }, !of.hasEmpty);
  }

  or(...parts: Language[]): Language {
    return this.combine('or', parts);
  }

  and(...parts: Language[]): Language {
    return this.combine('and', parts);
  }

  matches(language: Language, text: string): boolean {
    return codePoints(text).reduce((left, char) => this.after(left, char), language).hasEmpty;
  }

  /** What may be left after one character, and the characters that leave it. */
  transitions(language: Language): Transitions {
    const known = this.steps.get(language);
    if (known) return known;
    const cuts = [...this.firstCuts(language, new Set([0, 0xd800, 0xe000, 0x110000]))].sort((a, b) => a - b);
    const ranges = new Map<Language, Range[]>();
    cuts.forEach((low, index) => {
      const next = has(ANY_CHAR, low) ? this.after(language, low) : this.none;
      if (next === this.none) return;
      if (!ranges.has(next)) ranges.set(next, []);
      ranges.get(next)?.push([low, cuts[index + 1] - 1]);
    });
    const found: Transitions = [...ranges].map(([next, set]) => [next, union(set)]);
    this.steps.set(language, found);
    return found;
  }

  private after(language: Language, char: number): Language {
    this.work.spend();
    switch (language.kind) {
      case 'empty':
        return this.none;
      case 'chars':
        return has(language.set, char) ? this.empty : this.none;
      case 'then': {
        const { first, rest } = language;
        const within = this.then(this.after(first, char), rest);
        return first.hasEmpty ? this.or(within, this.after(rest, char)) : within;
      }
      case 'repeat': {
        const { of, min, max } = language;
        return this.then(this.after(of, char), this.repeat(of, Math.max(0, min - 1), max - 1));
      }
      case 'not':
        return this.not(this.after(language.of, char));
      default:
        return this.combine(
          language.kind,
          language.parts.map((part) => this.after(part, char)),
        );
    }
  }

  /** Adds the code points at which `after` may change its answer. */
  private firstCuts(language: Language, cuts: Set<number>): Set<number> {
    this.work.spend();
    if ('set' in language) for (const [low, high] of language.set) cuts.add(low).add(high + 1);
    if ('parts' in language) for (const part of language.parts) this.firstCuts(part, cuts);
    if ('of' in language) this.firstCuts(language.of, cuts);
    if ('first' in language) {
      this.firstCuts(language.first, cuts);
      if (language.first.hasEmpty) this.firstCuts(language.rest, cuts);
    }
    return cuts;
  }

  /** Parts are flattened, sorted and never repeated, which is what keeps the states finite. */
  private combine(kind: 'or' | 'and', given: Language[]): Language {
    const [neutral, decisive] = kind === 'or' ? [this.none, this.all] : [this.all, this.none];
    const flat = given.flatMap((part) => (part.kind === kind ? part.parts : part));
    this.work.spend(flat.length >> 2);
    const distinct = new Set(flat);
    distinct.delete(neutral);
    if (distinct.has(decisive)) return decisive;
    const parts = [...distinct].sort((a, b) => a.id - b.id);
    if (parts.length <= 1) return parts.at(0) ?? neutral;
    const hasEmpty = parts[kind === 'or' ? 'some' : 'every']((part) => part.hasEmpty);
    return this.intern(`${kind}${parts.map(({ id }) => id).join()}`, { kind, parts }, hasEmpty);
  }

  private intern(key: string, form: Form, hasEmpty: boolean): Language {
    this.work.spend(1 + (key.length >> 4));
    const language = this.known.get(key) ?? { ...form, id: this.known.size, hasEmpty };
    this.known.set(key, language);
    return language;
  }
}
