import { jsonTypeOf } from '@tokenstep/core/authoring';
import { oneOfTexts } from '../language/dictionary';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { usualValues } from './formats';
import type { NumberRules } from './number-set';
import { JSON_TYPES, NOTHING, type JsonType, type Keywords, type Schema } from './schema';
import { itemSchema, type Certainty, type Validator } from './validate';

/** What a shape has yet to settle: which branch of a choice holds, or how a schema comes not to. */
export type Goal =
  | { readonly kind: 'anyOf' | 'oneOf'; readonly branches: readonly Schema[] }
  | { readonly kind: 'not'; readonly schema: Schema };

type Bound = keyof { [Key in keyof Keywords as Keywords[Key] extends number | undefined ? Key : never]: true };

/** The keywords that show which type is meant where none is stated. */
const HINTS: Partial<Record<JsonType, (keyof Keywords)[]>> = {
  number: ['minimum', 'maximum', 'multipleOf', 'bits'],
  string: ['minLength', 'maxLength', 'pattern', 'format'],
  array: ['items', 'prefixItems', 'minItems', 'maxItems', 'uniqueItems'],
  object: [
    ...(['properties', 'patternProperties', 'additionalProperties', 'propertyNames'] as const),
    ...(['required', 'minProperties', 'maxProperties'] as const),
  ],
};

/** One way to satisfy a schema: several schemas whose own keywords must all hold. */
export class Shape {
  /** The shape of every value. */
  static readonly ANY = new Shape([], JSON_TYPES, [], []);

  /**
   * @param excluded - Schemas that must not hold. Each is also a goal, until `parts` are sure to break it.
   * @param goals - The next comes first.
   */
  private constructor(
    readonly parts: readonly Schema[],
    readonly types: readonly JsonType[],
    readonly excluded: readonly Schema[],
    readonly goals: readonly Goal[],
  ) {}

  /** The shape in which all of `schemas` hold too, and none of `rivals`. */
  and(schemas: readonly Schema[], rivals: readonly Schema[] = []): Shape {
    const parts = [...this.parts];
    const choices: Goal[] = [];
    const negated: Schema[] = [];
    let { types } = this;

    function add(schema: Schema): void {
      if (parts.includes(schema)) return;
      parts.push(schema);
      const { types: allowed, allOf, anyOf, oneOf, not } = schema.keywords;
      if (allowed) types = types.filter((type) => allowed.includes(type));
      allOf?.forEach(add);
      if (anyOf) choices.push({ kind: 'anyOf', branches: anyOf });
      if (oneOf) choices.push({ kind: 'oneOf', branches: oneOf });
      if (not) negated.push(not);
    }

    schemas.forEach(add);
    const excluded = negated.concat(rivals);
    if (choices.length + excluded.length === 0) return new Shape(parts, types, this.excluded, this.goals);
    // A choice comes first, since its branch may name the property by which a schema is broken.
    const goals = choices.concat(
      excluded.map((schema): Goal => ({ kind: 'not', schema })),
      this.goals,
    );
    return new Shape(parts, types, this.excluded.concat(excluded), goals);
  }

  withTypes(types: readonly JsonType[]): Shape {
    return new Shape(this.parts, types, this.excluded, this.goals);
  }

  withGoals(goals: readonly Goal[]): Shape {
    return new Shape(this.parts, this.types, this.excluded, goals);
  }

  /** What the parts say by themselves, without the goals and the excluded schemas. */
  get settledPart(): Shape {
    return new Shape(this.parts, this.types, [], []);
  }

  /** The types to generate. */
  get meantTypes(): readonly JsonType[] {
    if (this.types.length <= 1) return this.types;
    const written = this.written;
    if (written.some(({ types, values }) => types ?? values)) return this.types;
    const hinted = this.types.filter((type) =>
      HINTS[type]?.some((keyword) => written.some((keywords) => keywords[keyword] !== undefined)),
    );
    return hinted.length > 0 ? hinted : this.types;
  }

  /** A list that holds all of its values, and perhaps others, if it has an `enum` or a `const`. */
  get candidates(): readonly unknown[] | undefined {
    const lists = this.all('values');
    return lists.find(({ length }) => length <= 1) ?? lists.at(0);
  }

  /** Whether a value has this shape, leaving aside the choices among its goals. */
  admits(validator: Validator, value: unknown, certainty: Certainty): boolean {
    return (
      this.types.includes(jsonTypeOf(value)) &&
      this.parts.every(({ keywords }) => validator.satisfiesOwn(value, keywords, certainty)) &&
      this.excluded.every((schema) => validator.breaks(value, schema, certainty))
    );
  }

  /** The tightest of the parts' lower bounds, and of their upper bounds. */
  bounds(lower: Bound, upper: Bound, lowest = 0): [min: number, max: number] {
    let [min, max] = [lowest, Infinity];
    for (const { keywords } of this.parts) {
      min = Math.max(min, keywords[lower] ?? lowest);
      max = Math.min(max, keywords[upper] ?? Infinity);
    }
    return [min, max];
  }

  get numberRules(): NumberRules {
    const [min, max] = this.bounds('minimum', 'maximum', -Infinity);
    return {
      min,
      max,
      isInteger: this.all('isInteger').length > 0,
      bits: Math.min(...this.all('bits')),
      multipleOf: this.all('multipleOf'),
      notMultipleOf: this.all('notMultipleOf'),
      otherThan: this.otherThan.filter((value) => typeof value === 'number'),
    };
  }

  /** The contents of its strings. `'possibly'` leaves out the formats, which are narrower than a validator's. */
  strings(languages: Languages, certainty: Certainty): Language {
    const each = this.all('pattern');
    if (certainty === 'surely') for (const format of this.all('format')) each.push(usualValues(languages, format));
    const ruledOut = this.otherThan.filter((value) => typeof value === 'string');
    if (ruledOut.length > 0) each.push(languages.not(oneOfTexts(languages, ruledOut)));
    return languages.sized(languages.and(each), ...this.bounds('minLength', 'maxLength'));
  }

  /** How many items have schemas of their own. */
  get tupleLength(): number {
    return Math.max(0, ...this.all('prefixItems').map(({ length }) => length));
  }

  item(index: number): Schema[] {
    return this.parts.map(({ keywords }) => itemSchema(keywords, index)).filter((schema) => schema !== undefined);
  }

  /** The properties that have names, in order. */
  get names(): Set<string> {
    const names = new Set<string>();
    for (const properties of this.all('properties')) for (const name of properties.keys()) names.add(name);
    for (const name of this.required) names.add(name);
    return names;
  }

  get required(): string[] {
    return ([] as string[]).concat(...this.all('required'));
  }

  /** Whether to generate properties that no name or pattern describes: only if it lists none, or asks for others. */
  get wantsOthers(): boolean {
    const additional = this.all('additionalProperties');
    if (additional.length > 0) return !additional.includes(NOTHING);
    return !this.written.some(({ properties, patternProperties }) => properties ?? patternProperties);
  }

  property(validator: Validator, name: string): Schema[] {
    if (this.parts.length === 1) return validator.propertySchemas(this.parts[0].keywords, name);
    const schemas: Schema[] = [];
    for (const { keywords } of this.parts) schemas.push(...validator.propertySchemas(keywords, name));
    return schemas;
  }

  /** What the parts say for one keyword. */
  all<Key extends keyof Keywords>(keyword: Key): Exclude<Keywords[Key], undefined>[] {
    const values: Exclude<Keywords[Key], undefined>[] = [];
    for (const { keywords } of this.parts) {
      const value = keywords[keyword];
      if (value !== undefined) values.push(value as Exclude<Keywords[Key], undefined>);
    }
    return values;
  }

  private get otherThan(): unknown[] {
    return ([] as unknown[]).concat(...this.all('otherThan'));
  }

  private get written(): Keywords[] {
    return this.parts.map(({ keywords }) => keywords).filter(({ isWritten }) => isWritten);
  }
}
