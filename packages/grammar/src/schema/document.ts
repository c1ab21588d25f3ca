import { TokenstepError } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { regexLanguage } from '../language/regex';
import { nextDouble } from './decimal';
import { FORMATS } from './formats';
import { checkKeywords, isEnforced, UNENFORCED, type WrittenKeywords } from './keyword-checks';
import { below, pathOf, References, type Place } from './references';
import { ANYTHING, NOTHING, Schema, type JsonType, type Keywords } from './schema';
import { includes } from './values';

const INTEGER_BITS = new Map(Object.entries({ int32: 32, int64: 64 }));

/** Reads the JSON of one schema, of any draft, into `Schema`s. */
export class SchemaDocument {
  readonly root: Schema;
  private readonly references: References;
  private readonly schemas = new Map<object, Schema>();

  /**
   * @param name - What errors call it.
   * @param isStrict - Whether a keyword that cannot be enforced is refused. Otherwise it is left out.
   */
  constructor(
    readonly languages: Languages,
    json: unknown,
    name: string,
    private readonly isStrict: boolean,
  ) {
    const place = { json, key: name };
    this.references = new References(place, languages.budget);
    this.root = this.schemaAt(place);
  }

  /** Reports a keyword that cannot be enforced. If it returns, the caller goes on without the keyword. */
  refuse(keyword: string, path: string, remedy = 'remove it, and check the value afterwards'): void {
    if (this.isStrict)
      throw new TokenstepError('UNSUPPORTED_SCHEMA', `${keyword} at ${path} cannot be enforced: ${remedy}.`);
  }

  private schemaAt(place: Place): Schema {
    const { json } = place;
    if (typeof json === 'boolean') return json ? ANYTHING : NOTHING;
    if (!isRecord(json))
      throw new TokenstepError('INVALID_GRAMMAR', `The schema at ${pathOf(place)} must be an object or a boolean.`);
    let schema = this.schemas.get(json);
    if (schema) return schema;
    this.languages.budget.spend();
    const asksNothing = !Object.keys(json).some((keyword) => isEnforced(keyword) || UNENFORCED.includes(keyword));
    schema = asksNothing
      ? ANYTHING
      : new Schema(
          () => this.read(place),
          () => pathOf(place),
        );
    this.schemas.set(json, schema);
    return schema;
  }

  private schemaUnder(place: Place, keyword: string): Schema | undefined {
    const inner = below(place, keyword);
    return inner.json === undefined ? undefined : this.schemaAt(inner);
  }

  private listUnder(place: Place, keyword: string): Schema[] {
    const list = below(place, keyword);
    return (list.json as unknown[]).map((_, index) => this.schemaAt(below(list, String(index))));
  }

  private read(place: Place): Keywords {
    this.languages.budget.spend(4);
    const written = checkKeywords(place);
    for (const keyword of UNENFORCED) {
      if (!(keyword in written)) continue;
      const isIdle = keyword.startsWith('unevaluated') && below(place, keyword).json === true;
      if (!isIdle) this.refuse(keyword, pathOf(place));
    }
    const keywords: Keywords = { isWritten: true };
    readTypeAndValues(written, keywords);
    readNumber(written, keywords);
    this.readString(place, written, keywords);
    this.readArray(place, written, keywords);
    this.readObject(place, written, keywords);
    this.readCombinations(place, written, keywords);
    return keywords;
  }

  private readString(place: Place, written: WrittenKeywords, keywords: Keywords): void {
    const { minLength, maxLength, pattern, format } = written;
    if (minLength !== undefined) keywords.minLength = minLength;
    if (maxLength !== undefined) keywords.maxLength = maxLength;
    if (pattern !== undefined) keywords.pattern = this.readPattern(place, 'pattern', pattern);
    if (format !== undefined && FORMATS.has(format)) keywords.format = FORMATS.get(format);
  }

  private readPattern(place: Place, keyword: string, source: string): Language | undefined {
    const { languages } = this;
    const use = { isWhole: false, name: `${keyword} at ${pathOf(place)}`, code: 'UNSUPPORTED_SCHEMA' } as const;
    try {
      return languages.cached(`~${source}`, () => regexLanguage(languages, source, use));
    } catch (error) {
      if (!this.isStrict && error instanceof TokenstepError && error.code === use.code) return undefined;
      throw error;
    }
  }

  private readArray(place: Place, written: WrittenKeywords, keywords: Keywords): void {
    const { items, prefixItems, minItems, maxItems, uniqueItems } = written;
    if (Array.isArray(items)) {
      keywords.prefixItems = this.listUnder(place, 'items');
      keywords.items = this.schemaUnder(place, 'additionalItems');
    } else {
      if (prefixItems) keywords.prefixItems = this.listUnder(place, 'prefixItems');
      if (items !== undefined) keywords.items = this.schemaUnder(place, 'items');
    }
    if (minItems !== undefined) keywords.minItems = minItems;
    if (maxItems !== undefined) keywords.maxItems = maxItems;
    if (uniqueItems) keywords.uniqueItems = true;
  }

  private readObject(place: Place, written: WrittenKeywords, keywords: Keywords): void {
    const { properties, patternProperties, required, minProperties, maxProperties } = written;
    if (Array.isArray(required)) keywords.required = required;
    if (properties) {
      const inner = below(place, 'properties');
      const names = Object.keys(properties);
      keywords.properties = new Map(names.map((name) => [name, this.schemaAt(below(inner, name))]));
      const flagged = names.filter((name) => (properties[name] as WrittenKeywords).required === true);
      if (flagged.length > 0) keywords.required = [...(keywords.required ?? []), ...flagged];
    }
    if (patternProperties) {
      const inner = below(place, 'patternProperties');
      keywords.patternProperties = Object.keys(patternProperties).map((source) => {
        const names = this.readPattern(place, 'patternProperties', source);
        return names
          ? { names, schema: this.schemaAt(below(inner, source)) }
          : { names: this.languages.all, schema: ANYTHING };
      });
    }
    if ('additionalProperties' in written)
      keywords.additionalProperties = this.schemaUnder(place, 'additionalProperties');
    if ('propertyNames' in written) keywords.propertyNames = this.schemaUnder(place, 'propertyNames');
    if (minProperties !== undefined) keywords.minProperties = minProperties;
    if (maxProperties !== undefined) keywords.maxProperties = maxProperties;
  }

  private readCombinations(place: Place, written: WrittenKeywords, keywords: Keywords): void {
    if (written.anyOf) keywords.anyOf = this.listUnder(place, 'anyOf');
    if (written.oneOf) keywords.oneOf = this.listUnder(place, 'oneOf');
    if ('not' in written) keywords.not = this.schemaUnder(place, 'not');

    const allOf: Schema[] = [];
    if (written.$ref !== undefined) allOf.push(this.referredTo(written.$ref, place));
    if (written.allOf) for (const part of this.listUnder(place, 'allOf')) allOf.push(part);
    if ('if' in written && ('then' in written || 'else' in written)) allOf.push(this.readCondition(place));
    for (const keyword of ['dependencies', 'dependentRequired', 'dependentSchemas'] as const) {
      if (!written[keyword]) continue;
      for (const name of Object.keys(written[keyword])) allOf.push(this.readDependency(place, keyword, name));
    }
    if (allOf.length > 0) keywords.allOf = allOf;
  }

  private referredTo(reference: string, place: Place): Schema {
    const target = this.references.resolve(reference, place);
    if (!target) {
      this.refuse(`$ref '${reference}'`, pathOf(place), 'refer within the schema, as in #/$defs/name');
      return ANYTHING;
    }
    if (target.json !== undefined) return this.schemaAt(target);
    throw new TokenstepError('INVALID_GRAMMAR', `$ref '${reference}' at ${pathOf(place)} leads nowhere: define it.`);
  }

  /** Either `if` and `then` hold, or `if` does not and `else` does. */
  private readCondition(place: Place): Schema {
    const owner = this.schemaAt(place);
    const [test, then, otherwise] = ['if', 'then', 'else'].map((key) => this.schemaUnder(place, key) ?? ANYTHING);
    return owner.derive({
      anyOf: [owner.derive({ allOf: [test, then] }), owner.derive({ allOf: [test.negation, otherwise] })],
    });
  }

  /** Either the property is absent, or the value is an object that has it and what it calls for. */
  private readDependency(place: Place, keyword: string, name: string): Schema {
    const owner = this.schemaAt(place);
    const needed = below(below(place, keyword), name);
    const present: Keywords = Array.isArray(needed.json)
      ? { types: ['object'], required: [name, ...(needed.json as string[])] }
      : { types: ['object'], required: [name], allOf: [this.schemaAt(needed)] };
    return owner.derive({ anyOf: [owner.derive({ properties: new Map([[name, NOTHING]]) }), owner.derive(present)] });
  }
}

function readTypeAndValues(written: WrittenKeywords, keywords: Keywords): void {
  const { type, nullable } = written;
  if (type !== undefined) {
    const names = typeof type === 'string' ? [type] : type;
    const types = names.map((name) => (name === 'integer' ? 'number' : (name as JsonType)));
    keywords.types = nullable === true ? [...types, 'null'] : types;
    if (names.includes('integer') && !names.includes('number')) keywords.isInteger = true;
  }
  if ('const' in written)
    keywords.values = !written.enum || includes(written.enum, written.const) ? [written.const] : [];
  else if (written.enum) keywords.values = written.enum;
}

function readNumber(written: WrittenKeywords, keywords: Keywords): void {
  const minimum = inclusiveBound(written.minimum, written.exclusiveMinimum, 1);
  const maximum = inclusiveBound(written.maximum, written.exclusiveMaximum, -1);
  if (minimum !== undefined) keywords.minimum = minimum;
  if (maximum !== undefined) keywords.maximum = maximum;
  if (written.multipleOf !== undefined) keywords.multipleOf = written.multipleOf;
  const bits = written.format === undefined ? undefined : INTEGER_BITS.get(written.format);
  if (bits !== undefined) Object.assign(keywords, { bits, isInteger: true });
}

/** @param inward - 1 for a lower bound, and -1 for an upper one. */
function inclusiveBound(
  bound: number | undefined,
  exclusive: number | boolean | undefined,
  inward: 1 | -1,
): number | undefined {
  const excluded = exclusive === true ? bound : exclusive;
  if (typeof excluded !== 'number') return bound;
  const next = nextDouble(excluded, inward);
  return bound !== undefined && inward * bound > inward * next ? bound : next;
}
