import { codeUnitsOf, isWellFormed } from './char-set';
import type { Edge, Language } from './language';
import { groupBy, type Languages } from './languages';

/** A literal text, and what follows it. `rest` is called only when the text gets there, and must give a live language. */
export interface Entry {
  readonly text: string;
  readonly rest?: () => Language;
}

/** A choice among literal texts, as a trie that is built only as far as it is followed. */
export function dictionary(languages: Languages, entries: readonly Entry[]): Language {
  const writable = entries.filter(({ text }) => isWellFormed(text));
  return restOfEntries(languages, writable, 0);
}

/** What is left of some entries that agree in their first `offset` code units. */
function restOfEntries(languages: Languages, entries: readonly Entry[], offset: number): Language {
  if (entries.length === 1) {
    const { text, rest } = entries[0];
    return languages.then(languages.textFrom(text, offset), rest?.() ?? languages.empty);
  }
  languages.budget.spend(entries.length / 64);
  const ended = entries.filter(({ text }) => text.length === offset).map(({ rest }) => rest?.() ?? languages.empty);
  if (ended.length === entries.length) return languages.or(ended);

  const node = languages.lazy(ended.includes(languages.empty), () => {
    const longer = ended.length === 0 ? entries : entries.filter(({ text }) => text.length > offset);
    const edges: Edge[] = [];
    for (const [char, group] of groupBy(longer, ({ text }) => text.codePointAt(offset) as number))
      edges.push({ low: char, high: char, next: restOfEntries(languages, group, offset + codeUnitsOf(char)) });
    return edges.length === 1 ? edges : edges.sort((a, b) => a.low - b.low);
  });
  return languages.or([node, ...ended.filter((rest) => rest !== languages.empty)]);
}

/** Any one of some texts. */
export function oneOfTexts(languages: Languages, texts: readonly string[]): Language {
  return dictionary(
    languages,
    texts.map((text) => ({ text })),
  );
}
