import { deferred } from '../language/edges';
import { proveAll } from '../language/fixed-point';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import type { Work } from '../work';
import { itemsLanguage } from './arrays';
import type { SchemaDocument } from './document';
import type { JsonValue } from './json-value';
import { Spelling } from './notation';
import { numberLanguage } from './numbers';
import { propertiesLanguage } from './objects';
import { Planner } from './planner';
import type { Schema } from './schema';

/**
 * The value that satisfies a document's root schema and those in `also`. Its language is by default JSON on one line, with a space
 * after each comma and colon.
 */
export function* compileDocument(
  document: SchemaDocument,
  also: readonly Schema[] = [],
  spelling = new Spelling(document.languages, 'json'),
): Work<JsonValue> {
  const { languages } = document;
  const values = yield* new Planner(document).plan([document.root, ...also]);
  // A value gets its language once it is known to have a text. So nothing leads into a value that cannot be finished.
  yield* proveAll(values, (value) => {
    if (value.language !== languages.none || !hasText(languages, value, spelling)) return false;
    value.language = deferred(languages, false, () => {
      const others = unlistedNonStrings(languages, value, spelling);
      return languages.or([spelling.literals(value.literals), spelling.strings(value.strings), ...others]);
    });
    return true;
  });
  return values[0];
}

/** The texts of a value's numbers, arrays and objects, as far as their parts are known to have a text. */
export function* unlistedNonStrings(
  languages: Languages,
  value: Pick<JsonValue, 'numbers' | 'arrays' | 'objects'>,
  spelling: Spelling,
): Generator<Language> {
  const enclosed = (open: string, inside: Language, close: string): Language =>
    languages.sequence([languages.text(open), inside, languages.text(close)]);
  for (const rules of value.numbers) yield numberLanguage(languages, rules);
  for (const plan of value.arrays) yield enclosed('[', itemsLanguage(languages, plan, spelling), ']');
  for (const plan of value.objects)
    yield enclosed('{', propertiesLanguage(languages, plan, spelling.objectLayout(plan)), '}');
}

function hasText(languages: Languages, value: JsonValue, spelling: Spelling): boolean {
  // Every language of strings is searched now, so that one which is too hard is refused before any text is generated.
  const strings = value.strings.filter((contents) => isLive(languages, contents));
  if (value.literals.length > 0 || strings.length > 0) return true;
  for (const language of unlistedNonStrings(languages, value, spelling)) if (language !== languages.none) return true;
  return false;
}
