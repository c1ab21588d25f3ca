import type { TaggedArguments } from '@tokenstep/core';
import { around, fillPattern, jsonTypeOf, openingOf, parameterTypes, tagsOf } from '@tokenstep/core/authoring';
import { oneOfTexts } from '../language/dictionary';
import { matches } from '../language/edges';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import { builtIn } from '../language/regex';
import type { SchemaDocument } from '../schema/document';
import { unlistedNonStrings } from '../schema/json';
import type { JsonValue } from '../schema/json-value';
import { restrict, Spelling } from '../schema/notation';
import { needsDistinctNames, propertiesLanguage, type Layout } from '../schema/objects';
import { JSON_TYPES } from '../schema/schema';
import type { Work } from '../work';
import { characterOf, without } from './patterns';

/** How the arguments of one tool are written. */
interface TaggedCall extends TaggedArguments {
  /** The text that follows the arguments. */
  readonly closing: string;
  /** The JSON of the tool's schema, from which the reply's parser tells a string from the rest. */
  readonly schema: unknown;
}

/** The unquoted texts that the reply's parser would read as a value of each type, if the parameter may have that type. */
const READ_AS = new Map(
  Object.entries({
    null: String.raw`\s*(null|None)\s*`,
    boolean: String.raw`\s*([tT]rue|[fF]alse)\s*`,
    number: String.raw`\s*-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?\s*`,
    // After a quote, the parser may take the end tag for part of a JSON string.
    array: String.raw`\s*[\[(][^]*([\])]\s*|"[^]*)`,
    object: String.raw`\s*\{[^]*(\}\s*|"[^]*)`,
  }),
);

/** Arguments such as `<parameter=city>Oslo</parameter>`. A string has no quotes, and anything else is JSON. */
export function* taggedArguments(document: SchemaDocument, root: JsonValue, call: TaggedCall): Work<Language> {
  const { languages } = document;
  const [beforeKey, afterKey] = around(call.parameter, 'key');
  const inKey = characterOf(call.parameter, 'key').source;
  // The parser drops the white space around a key.
  const keys = builtIn(String.raw`(?!\s)(?![^]*\s$)${inKey}{1,256}`);
  const writer = new ValueWriter(languages, afterKey, call);
  const bodies: Language[] = [];
  for (const plan of root.objects) {
    const values = new Map<string | JsonValue, Language>();
    for (const { name, value } of plan.members) {
      if (matches(languages, keys, name)) values.set(name, writer.element(value, parameterTypes(call.schema, name)));
      yield;
    }
    for (const { value } of plan.others) values.set(value, writer.element(value, parameterTypes(call.schema)));
    const layout: Layout = {
      separator: '',
      afterName: '',
      name: (name) => beforeKey + name,
      anyName: (names) =>
        isLive(languages, names) ? languages.then(languages.text(beforeKey), names) : languages.none,
      value: (value, name) => values.get(name ?? value) ?? languages.none,
    };
    // Only names in quotes can be kept apart.
    const mayRepeatName = needsDistinctNames(plan);
    const others = mayRepeatName
      ? []
      : plan.others.map(({ names, value }) => ({ names: languages.and([names, keys]), value }));
    const body = propertiesLanguage(languages, { ...plan, others }, layout);
    if (mayRepeatName && body === languages.none)
      document.refuse('minProperties', document.root.locate(), 'list the parameters under properties');
    bodies.push(body);
  }
  return languages.or(bodies);
}

/** Writes all of an argument that follows its key. */
class ValueWriter {
  private readonly beforeValue: string;
  private readonly afterValue: Language;
  /** Whether the pattern gives each value's type, so that a string may look like any other value. */
  private readonly statesType: boolean;
  /** The strings in which the reply's parser finds no end of the value. */
  private readonly unbroken: Language;
  private readonly quotes: TaggedArguments['quotes'];
  private readonly json: Spelling;

  constructor(
    private readonly languages: Languages,
    afterKey: string,
    { parameter, closing, quotes }: TaggedCall,
  ) {
    const [beforeValue, afterValue] = around(afterKey, 'value');
    const endTag = afterValue.trim();
    this.beforeValue = beforeValue;
    this.afterValue = languages.text(afterValue);
    this.statesType = beforeValue.includes('$');
    this.quotes = quotes;
    this.json = new Spelling(languages, 'json');
    // A value on lines of its own ends at the start of a line, and so may hold the end tag elsewhere.
    const isOnLines = beforeValue.endsWith('\n');
    const badStart = languages.or([endTag, ...(quotes?.slice(0, 1) ?? [])].map((text) => languages.text(text)));
    this.unbroken = languages.and([
      without(languages, [isOnLines ? `\n${endTag}` : endTag, openingOf(parameter), ...tagsOf(closing)]),
      languages.not(languages.then(badStart, languages.all)),
    ]);
  }

  /** @param schemaTypes - The types that the reply's parser takes the value to have, by the tool's schema. */
  element(value: JsonValue, schemaTypes: readonly string[]): Language {
    const { languages } = this;
    const parsedTypes = this.statesType ? JSON_TYPES : schemaTypes;
    const byHead = new Map<string, Language[]>();
    for (const type of JSON_TYPES) {
      // Any other value would be read as a string.
      if (type !== 'string' && !parsedTypes.includes(type)) continue;
      const head = fillPattern(this.beforeValue, { type, isString: String(type === 'string') });
      const texts =
        type === 'string' ? this.strings(value, this.statesType ? [] : schemaTypes) : this.ofType(value, type);
      byHead.set(head, [...(byHead.get(head) ?? []), ...texts]);
    }
    const written = Array.from(byHead, ([head, texts]) => languages.then(languages.text(head), languages.or(texts)));
    return languages.then(languages.or(written), this.afterValue);
  }

  private strings(value: JsonValue, parsedTypes: readonly string[]): Language[] {
    const { languages } = this;
    // The text `null` may be generated as a string if the null that it is read as is valid too.
    const confusable = parsedTypes.filter((type) => type !== 'null' || !value.literals.includes(null));
    const misread = confusable.flatMap((type) => READ_AS.get(type) ?? []).map((pattern) => builtIn(pattern));
    const readAsWritten = languages.and([this.unbroken, languages.not(languages.or(misread))]);
    const bare = this.stringsAmong(value, readAsWritten);
    if (!this.quotes) return bare;
    const [start, end] = this.quotes;
    const quoted = languages.or(this.stringsAmong(value, without(languages, [end])));
    return [...bare, languages.sequence([languages.text(start), quoted, languages.text(end)])];
  }

  private stringsAmong(value: JsonValue, texts: Language): Language[] {
    const { languages } = this;
    const listed = value.literals.filter(
      (literal): literal is string => typeof literal === 'string' && matches(languages, texts, literal),
    );
    const unlisted = value.strings.map((contents) => restrict(languages, contents, texts));
    return [...unlisted.filter((contents) => isLive(languages, contents)), oneOfTexts(languages, listed)];
  }

  private ofType(value: JsonValue, type: string): Language[] {
    const unlisted = {
      numbers: type === 'number' ? value.numbers : [],
      arrays: type === 'array' ? value.arrays : [],
      objects: type === 'object' ? value.objects : [],
    };
    const literals = this.json.literals(value.literals.filter((literal) => jsonTypeOf(literal) === type));
    return [literals, ...unlistedNonStrings(this.languages, unlisted, this.json)];
  }
}
