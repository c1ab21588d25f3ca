import { isWellFormed } from './char-set';
import type { Language } from './language';
import { groupBy, type Languages } from './languages';

/** A literal text, and what follows it. `rest` is called only when the text gets there, and must give a live language. */
export interface Entry {
  readonly text: string;
  readonly rest?: () => Language;
}

/** A choice among literal texts, as a trie that is built only as far as it is followed. */
export function dictionary(languages: Languages, entries: readonly Entry[]): Language {
  /** The rest of some entries, which agree in their first `offset` code units. */
  function from(group: readonly Entry[], offset: number): Language {
    const restOf = ({ rest }: Entry): Language => rest?.() ?? languages.empty;
    if (group.length === 1) return languages.then(languages.text(group[0].text.slice(offset)), restOf(group[0]));

    languages.budget.spend(group.length / 16);
    const ended = group.filter(({ text }) => text.length === offset);
    if (ended.length === group.length) return languages.or(ended.map(restOf));
    const longer = ended.length === 0 ? group : group.filter(({ text }) => text.length > offset);
    const node = languages.lazy(false, () => {
      const byChar = groupBy(longer, ({ text }) => text.codePointAt(offset) as number);
      return [...byChar.keys()]
        .sort((a, b) => a - b)
        .map((char) => ({
          low: char,
          high: char,
          next: from(byChar.get(char) as Entry[], offset + (char > 0xffff ? 2 : 1)),
        }));
    });
    return languages.or([node, ...ended.map(restOf)]);
  }

  return from(
    entries.filter(({ text }) => isWellFormed(text)),
    0,
  );
}

/** Any one of some texts. */
export function oneOfTexts(languages: Languages, texts: readonly string[]): Language {
  return dictionary(
    languages,
    texts.map((text) => ({ text })),
  );
}
