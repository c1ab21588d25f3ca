import { parameterTypes } from '@tokenstep/core/authoring';
import { oneOfTexts } from '../language/dictionary';
import { matches } from '../language/edges';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import { builtIn } from '../language/regex';
import type { SchemaDocument } from '../schema/document';
import { literalsOf, unlistedNonStrings } from '../schema/json';
import type { JsonValue } from '../schema/json-value';
import { needsDistinctNames, propertiesLanguage, type Layout } from '../schema/objects';
import { typeOf } from '../schema/values';
import type { Work } from '../work';

const END_TAG = '</parameter>';

const TAG_NAME = String.raw`[^<>\n]+`;

/** The unquoted texts that the reply's parser would read as a value of each type, if the parameter may have that type. */
const READ_AS = new Map(
  Object.entries({
    null: String.raw`\s*(null|None)\s*`,
    boolean: String.raw`\s*([tT]rue|[fF]alse)\s*`,
    number: String.raw`\s*-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?\s*`,
    array: String.raw`\s*\[[^]*\]\s*`,
    object: String.raw`\s*\{[^]*\}\s*`,
  }),
);

/**
 * The `<parameter=name>` elements of a `qwen-xml` call. A string has no quotes, and anything else is JSON.
 *
 * @param parameters - The JSON of the tool's schema, from which the reply's parser tells a string from the rest.
 */
export function* xmlParameters(document: SchemaDocument, root: JsonValue, parameters: unknown): Work<Language> {
  const { languages } = document;
  if (root.literals.length > 0)
    document.refuse('enum or const', document.root.locate(), 'put it on the parameters themselves');
  const tagName = builtIn(TAG_NAME);
  const bodies: Language[] = [];
  for (const plan of root.objects) {
    const values = new Map<string | JsonValue, Language>();
    for (const { name, value } of plan.members) {
      if (matches(languages, tagName, name))
        values.set(name, element(languages, value, parameterTypes(parameters, name)));
      yield;
    }
    for (const { value } of plan.others) values.set(value, element(languages, value, parameterTypes(parameters)));
    const layout: Layout = {
      separator: '',
      afterName: '>\n',
      name: (name) => `<parameter=${name}`,
      anyName: (names) =>
        isLive(languages, names) ? languages.then(languages.text('<parameter='), names) : languages.none,
      value: (value, name) => values.get(name ?? value) ?? languages.none,
    };
    // Only names in quotes can be kept apart.
    const mayRepeatName = needsDistinctNames(plan);
    const others = mayRepeatName
      ? []
      : plan.others.map(({ names, value }) => ({ names: languages.and([names, tagName]), value }));
    const body = propertiesLanguage(languages, { ...plan, others }, layout);
    if (mayRepeatName && body === languages.none)
      document.refuse('minProperties', document.root.locate(), 'list the parameters under properties');
    bodies.push(body);
  }
  return languages.or(bodies);
}

/** A value and its end tag. */
function element(languages: Languages, value: JsonValue, parsedTypes: readonly string[]): Language {
  // The text `null` may be generated as a string if the null that it is read as is valid too.
  const confusable = parsedTypes.filter((type) => type !== 'null' || !value.literals.includes(null));
  const misread = confusable.flatMap((type) => READ_AS.get(type) ?? []).map((pattern) => builtIn(pattern));
  const endsEarly = builtIn(String.raw`([^]*\n)?${END_TAG}[^]*`);
  const readAsWritten = languages.not(languages.or([endsEarly, ...misread]));

  const strings = value.strings.map((contents) => restrict(languages, contents, readAsWritten));
  const listed = value.literals.filter(
    (literal): literal is string => typeof literal === 'string' && matches(languages, readAsWritten, literal),
  );
  // Any other value would be read as a string.
  const parsed: JsonValue = {
    ...value,
    literals: value.literals.filter((literal) => typeof literal !== 'string' && parsedTypes.includes(typeOf(literal))),
    numbers: parsedTypes.includes('number') ? value.numbers : [],
    arrays: parsedTypes.includes('array') ? value.arrays : [],
    objects: parsedTypes.includes('object') ? value.objects : [],
  };
  const written = languages.or([
    ...strings.filter((contents) => isLive(languages, contents)),
    oneOfTexts(languages, listed),
    literalsOf(languages, parsed.literals),
    ...unlistedNonStrings(languages, parsed),
  ]);
  return languages.then(written, languages.text(`\n${END_TAG}\n`));
}

/** The texts that are in both, with any bounds on their length kept outermost, where they need no search. */
function restrict(languages: Languages, contents: Language, to: Language): Language {
  const { form } = contents;
  if (form.kind === 'sized') return languages.sized(languages.and([form.of, to]), form.min, form.max);
  if (form.kind === 'repeat' && form.of.form.kind === 'chars')
    return languages.sized(languages.and([languages.repeat(form.of, 0), to]), form.min, form.max);
  return languages.and([contents, to]);
}
