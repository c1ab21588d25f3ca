import { Budget } from '../limits';
import { ANY_CHAR, countChars, isWellFormed, withoutSurrogates, type CharSet } from './char-set';
import { Language, type Edge, type Form } from './language';

const NONE = new Language({ kind: 'or', parts: [] });
const EMPTY = new Language({ kind: 'empty' });
const ONE_CHAR = new Language({ kind: 'chars', set: ANY_CHAR });
const ALL = new Language({ kind: 'repeat', of: ONE_CHAR, min: 0, max: Infinity });

/** Merging deeper would make ambiguous stacks into one deterministic automaton, which can be exponentially large. */
const MERGE_DEPTH = 2;

/**
 * Builds the languages of one grammar. Two that are built alike are the same object, so a loop in the grammar comes
 * back to a language whose edges and mask are already known.
 */
export class Languages {
  readonly budget = new Budget();
  /** The cache of `edgesOf`. */
  readonly edges = new Map<Language, readonly Edge[]>();
  private readonly byKey = new Map<string, Language>();
  /** The results of `then`, by `rest` and then by `first`. */
  private readonly sequences = new Map<Language, Map<Language, Language>>();
  /** How many languages have been built since the last `forget`. */
  size = 0;

  /** No text at all. */
  readonly none = NONE;
  /** The empty text. */
  readonly empty = EMPTY;
  readonly anyChar = ONE_CHAR;
  /** Every text. */
  readonly all = ALL;

  /** Empties the caches. Every language stays valid. */
  forget(): void {
    for (const cache of [this.edges, this.byKey, this.sequences]) cache.clear();
    this.size = 0;
  }

  /** The one language for `key`, which is made the first time. */
  cached(key: string, make: () => Language): Language {
    let language = this.byKey.get(key);
    if (!language) this.byKey.set(key, (language = make()));
    return language;
  }

  /** One character of a set. */
  chars(given: CharSet): Language {
    const set = withoutSurrogates(given);
    if (set.length === 0) return this.none;
    const key = keyOfChars(set);
    this.budget.spend(set.length >> 1);
    return key === ANY_CHAR_KEY ? this.anyChar : this.cached(key, () => this.create({ kind: 'chars', set }));
  }

  text(text: string): Language {
    return isWellFormed(text) ? this.textFrom(text, 0) : this.none;
  }

  /** The last `length` characters of a well-formed text, which begin at `offset`. */
  textFrom(text: string, offset: number, length = countChars(text, offset)): Language {
    return length === 0 ? this.empty : this.create({ kind: 'text', text, offset, length });
  }

  containing(text: string): Language {
    return this.sequence([this.all, this.text(text), this.all]);
  }

  /**
   * A text of `first` and then one of `rest`. The result is a linked list, whose head is no `then`. That list is the
   * parser's stack: a character changes only its head, however deeply the text has nested.
   */
  then(first: Language, rest: Language): Language {
    if (first === this.none || rest === this.empty) return first;
    if (rest === this.none || first === this.empty) return rest;
    let known = this.sequences.get(rest);
    if (!known) this.sequences.set(rest, (known = new Map<Language, Language>()));
    let language = known.get(first);
    if (language) return language;

    const { form } = first;
    const isStar = form.kind === 'repeat' && form.min === 0 && form.max === Infinity;
    if (form.kind === 'then') language = this.append(first, rest);
    else if (isStar && this.headOf(rest) === first) language = rest;
    else language = this.create({ kind: 'then', first, rest });
    known.set(first, language);
    return language;
  }

  /** The first part of a list, and the others. Any other language is a list of one. */
  headOf(list: Language): Language {
    return list.form.kind === 'then' ? list.form.first : list;
  }

  tailOf(list: Language): Language {
    return list.form.kind === 'then' ? list.form.rest : this.empty;
  }

  sequence(parts: readonly Language[]): Language {
    return parts.reduceRight((rest, first) => this.then(first, rest), this.empty);
  }

  /** From `min` to `max` texts of a language. The count is only a number, which each repetition lowers. */
  repeat(of: Language, least: number, max = Infinity): Language {
    if (least > max) return this.none;
    const min = of.hasEmpty ? 0 : least;
    if (max === 0 || of === this.empty) return this.empty;
    if (of === this.none) return min === 0 ? this.empty : of;
    if (min === 1 && max === 1) return of;
    if (of === this.anyChar && min === 0 && max === Infinity) return this.all;
    return this.cached(`${of.id}{${min},${max}`, () => this.create({ kind: 'repeat', of, min, max }));
  }

  /** The texts of a language that have from `least` to `most` characters. */
  sized(of: Language, least: number, most: number): Language {
    if (Math.max(least, of.shortest) > Math.min(most, of.longest)) return this.none;
    const min = least > of.shortest ? least : 0;
    const max = most < of.longest ? most : Infinity;
    if (min === 0 && max === Infinity) return of;
    const { form } = of;
    if (form.kind === 'repeat' && form.of.form.kind === 'chars')
      return this.repeat(form.of, Math.max(min, form.min), Math.min(max, form.max));
    return this.cached(`${of.id}<${min},${max}`, () => this.create({ kind: 'sized', of, min, max }));
  }

  /** The texts that are not in a regular language. */
  not(of: Language): Language {
    if (of === this.none) return this.all;
    if (of === this.all) return this.none;
    if (of.form.kind === 'not') return of.form.of;
    return this.cached(`!${of.id}`, () => this.create({ kind: 'not', of }));
  }

  /** The texts that are in all of some regular languages. */
  and(given: readonly Language[]): Language {
    const parts = this.flatten('and', given, this.all);
    if (parts.includes(this.none)) return this.none;
    if (parts.length <= 1) return parts.at(0) ?? this.all;
    return this.cached(keyOf('&', parts), () => {
      const language = this.create({ kind: 'and', parts });
      return language.isLive === false ? this.none : language;
    });
  }

  /** @param depth - How many leading parts of the alternatives are compared, to merge those that begin alike. */
  or(given: readonly Language[], depth = MERGE_DEPTH): Language {
    if (given.length === 1) return given[0];
    const parts = this.flatten('or', given, this.none);
    if (parts.includes(this.all)) return this.all;
    if (parts.length <= 1) return parts.at(0) ?? this.none;
    return this.cached(`${depth}${keyOf('|', parts)}`, () => {
      const merged = this.mergeCounts(depth > 0 ? this.mergeHeads(parts, depth) : parts);
      return merged.length < parts.length ? this.or(merged, depth) : this.create({ kind: 'or', parts });
    });
  }

  /**
   * A language whose edges are worked out when they are first needed, which is how a grammar refers to itself. The
   * caller vouches that it has a text, and that `expand` does not need these same edges.
   */
  lazy(hasEmpty: boolean, expand: () => readonly Edge[]): Language {
    return this.create({ kind: 'lazy', hasEmpty, expand });
  }

  /** The lazy rest of a JSON string. Every text of it ends at its closing quote, which lets its masks be reused. */
  quoted(expand: () => readonly Edge[]): Language {
    return this.create({ kind: 'quoted', expand });
  }

  /**
   * What follows a JSON string, where that depends on the string, as when the next one must differ. It comes right
   * after the closing quote, and the matcher replaces it with `next` of the string. That must always have a text.
   */
  recall(next: (string: string) => Language): Language {
    return this.create({ kind: 'recall', next });
  }

  private create(form: Form): Language {
    this.budget.spend();
    this.size++;
    return new Language(form);
  }

  /** Puts the parts of a list before `rest`, one by one. A list may be too long to recur over. */
  private append(list: Language, rest: Language): Language {
    const parts: Language[] = [];
    for (let left = list; left !== this.empty; left = this.tailOf(left)) parts.push(this.headOf(left));
    this.budget.spend(parts.length / 16);
    return parts.reduceRight((later, part) => this.then(part, later), rest);
  }

  /** The distinct parts in a fixed order, without the one that changes nothing. */
  private flatten(kind: 'or' | 'and', given: readonly Language[], neutral: Language): Language[] {
    const parts: Language[] = [];
    for (const language of given) {
      if (language.form.kind === kind) for (const part of language.form.parts) parts.push(part);
      else if (language !== neutral) parts.push(language);
    }
    this.budget.spend(2 + parts.length);
    return distinctById(parts);
  }

  /** `a b | a c` becomes `a (b | c)`. Readings of an ambiguous text then share their stacks, and do not multiply. */
  private mergeHeads(parts: readonly Language[], depth: number): readonly Language[] {
    const byHead = groupBy(parts, (part) => this.headOf(part));
    if (byHead.size === parts.length) return parts;
    return Array.from(byHead, ([head, group]) =>
      this.then(
        head,
        this.or(
          group.map((part) => this.tailOf(part)),
          depth - 1,
        ),
      ),
    );
  }

  /** `a{1,3} b | a{2,5} b` becomes `a{1,5} b`, so that a count that the text leaves in doubt is still one state. */
  private mergeCounts(parts: readonly Language[]): readonly Language[] {
    const merged: Language[] = [];
    const counted: { of: Language; min: number; max: number; tail: Language }[] = [];
    for (const part of parts) {
      const { form } = this.headOf(part);
      if (form.kind === 'repeat') counted.push({ of: form.of, min: form.min, max: form.max, tail: this.tailOf(part) });
      else merged.push(part);
    }
    if (counted.length < 2) return parts;
    counted.sort((a, b) => a.of.id - b.of.id || a.tail.id - b.tail.id || a.min - b.min);
    const runs = [counted[0]];
    for (const each of counted.slice(1)) {
      const run = runs[runs.length - 1];
      if (each.of === run.of && each.tail === run.tail && each.min <= run.max + 1)
        run.max = Math.max(run.max, each.max);
      else runs.push(each);
    }
    if (runs.length === counted.length) return parts;
    return [...merged, ...runs.map(({ of, min, max, tail }) => this.then(this.repeat(of, min, max), tail))];
  }
}

const ANY_CHAR_KEY = keyOfChars(ANY_CHAR);

function keyOfChars(set: CharSet): string {
  let key = '[';
  for (const range of set) key += `${range[0]}-${range[1]},`;
  return key;
}

/** Most lists are a few parts that are nearly in order, for which `sort` takes several times as long as inserting. */
function distinctById(parts: Language[]): Language[] {
  if (parts.length > 32) parts.sort((a, b) => a.id - b.id);
  const sorted: Language[] = [];
  for (const part of parts) {
    let index = sorted.length;
    while (index > 0 && sorted[index - 1].id > part.id) index--;
    if (index > 0 && sorted[index - 1] === part) continue;
    for (let later = sorted.length; later > index; later--) sorted[later] = sorted[later - 1];
    sorted[index] = part;
  }
  return sorted;
}

function keyOf(operator: string, parts: readonly Language[]): string {
  let key = '';
  for (const { id } of parts) key += `${operator}${id}`;
  return key;
}

export function groupBy<Item, Key>(items: readonly Item[], keyOfItem: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOfItem(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
