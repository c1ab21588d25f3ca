import { spacedJson } from '@tokenstep/core/authoring';
import { oneOfTexts } from '../language/dictionary';
import { deferred } from '../language/edges';
import { proveAll } from '../language/fixed-point';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import type { Work } from '../work';
import { itemsLanguage } from './arrays';
import type { SchemaDocument } from './document';
import type { JsonValue } from './json-value';
import { numberLanguage } from './numbers';
import { propertiesLanguage, type Layout } from './objects';
import { Planner } from './planner';
import type { Schema } from './schema';
import { stringLanguage } from './strings';

/**
 * The value that satisfies a document's root schema and those in `also`. Its language is JSON on one line, with a space
 * after each comma and colon.
 */
export function* compileDocument(document: SchemaDocument, also: readonly Schema[] = []): Work<JsonValue> {
  const { languages } = document;
  const values = yield* new Planner(document).plan([document.root, ...also]);
  // A value gets its language once it is known to have a text. So nothing leads into a value that cannot be finished.
  yield* proveAll(values, (value) => {
    if (value.language !== languages.none || !hasText(languages, value)) return false;
    value.language = deferred(languages, false, () => {
      const strings = stringLanguage(languages, languages.or(value.strings));
      return languages.or([literalsOf(languages, value.literals), strings, ...unlistedNonStrings(languages, value)]);
    });
    return true;
  });
  return values[0];
}

export function literalsOf(languages: Languages, literals: readonly unknown[]): Language {
  return oneOfTexts(languages, literals.map(spacedJson));
}

/** The JSON of a value's numbers, arrays and objects, as far as their parts are known to have a text. */
export function* unlistedNonStrings(languages: Languages, value: JsonValue): Generator<Language> {
  const enclosed = (open: string, inside: Language, close: string): Language =>
    languages.sequence([languages.text(open), inside, languages.text(close)]);
  for (const rules of value.numbers) yield numberLanguage(languages, rules);
  for (const plan of value.arrays) yield enclosed('[', itemsLanguage(languages, plan), ']');
  for (const plan of value.objects)
    yield enclosed('{', propertiesLanguage(languages, plan, jsonLayout(languages)), '}');
}

function hasText(languages: Languages, value: JsonValue): boolean {
  // Every language of strings is searched now, so that one which is too hard is refused before any text is generated.
  const strings = value.strings.filter((contents) => isLive(languages, contents));
  if (value.literals.length > 0 || strings.length > 0) return true;
  for (const language of unlistedNonStrings(languages, value)) if (language !== languages.none) return true;
  return false;
}

function jsonLayout(languages: Languages): Layout {
  return {
    separator: ', ',
    afterName: ': ',
    name: (name) => JSON.stringify(name),
    anyName: (names) => stringLanguage(languages, names),
    value: ({ language }) => language,
  };
}
