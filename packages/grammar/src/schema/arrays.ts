import { writeValue } from '@tokenstep/core/authoring';
import { dictionary, oneOfTexts } from '../language/dictionary';
import { deferred } from '../language/edges';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { countTexts } from '../language/liveness';
import type { ArrayPlan } from './json-value';
import type { Spelling } from './notation';
import { stringLanguage } from './strings';

/** What stands between an array's brackets. */
export function itemsLanguage(languages: Languages, plan: ArrayPlan, spelling: Spelling): Language {
  const { first, rest, min, max, unique } = plan;
  if (min > max) return languages.none;
  if (unique) return uniqueItems(languages, unique, min, max, spelling);

  const comma = languages.text(spelling.comma);
  // The first item has no comma, so it is written out like those of a tuple.
  const leading = first.length > 0 || max === 0 ? first : [rest];
  const count = leading.length;
  let later = languages.repeat(languages.then(comma, rest.language), Math.max(0, min - count), max - count);
  for (let index = count - 1; index >= 0; index--) {
    const items = languages.sequence([index > 0 ? comma : languages.empty, leading[index].language, later]);
    later = index >= min ? languages.or([items, languages.empty]) : items;
  }
  return later;
}

/** Each item leads to a language of its own, which lacks that item. Those are made only as the text needs them. */
function uniqueItems(
  languages: Languages,
  items: NonNullable<ArrayPlan['unique']>,
  min: number,
  max: number,
  spelling: Spelling,
): Language {
  const { literals, strings } = items;
  if (literals.length + countTexts(languages, strings, min) < min) return languages.none;
  const comma = languages.text(spelling.comma);
  let texts: string[] | undefined;

  function after(usedTexts: readonly string[], usedStrings: readonly string[]): Language {
    const count = usedTexts.length + usedStrings.length;
    const hasString = countTexts(languages, strings, usedStrings.length + 1) > usedStrings.length;
    if (count === max || (usedTexts.length === literals.length && !hasString)) return languages.empty;

    const item = deferred(languages, false, () => {
      const used = new Set(usedTexts);
      const unused = (texts ??= literals.map((value) => writeValue(value, spelling.notation))).filter(
        (text) => !used.has(text),
      );
      const literal = dictionary(
        languages,
        unused.map((text) => ({ text, rest: () => after([...usedTexts, text], usedStrings) })),
      );
      const string = languages.then(
        stringLanguage(languages, languages.and([strings, languages.not(oneOfTexts(languages, usedStrings))])),
        languages.recall((contents) => after(usedTexts, [...usedStrings, contents])),
      );
      return languages.or([literal, string]);
    });
    const more = languages.then(count > 0 ? comma : languages.empty, item);
    return count >= min ? languages.or([more, languages.empty]) : more;
  }

  return after([], []);
}
