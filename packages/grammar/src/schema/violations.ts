import { jsonTypeOf } from '@tokenstep/core/authoring';
import type { Languages } from '../language/languages';
import { nextDouble } from './decimal';
import { possibleValues } from './formats';
import { ANYTHING, NOTHING, type JsonType, type Keywords, type Schema } from './schema';
import type { Shape } from './shape';
import type { Validator } from './validate';

/** How the values of a shape can come to break a schema. Each way is some keywords to add to the shape. */
export interface Violations {
  readonly ways: Keywords[];
  /** Ways that add properties which the shape does not list. One is taken only if there is no other. */
  readonly lastResorts: Keywords[];
  /** A keyword that can also be broken in a way that no keywords express. */
  inexpressible?: string;
}

/** Finds the ways to break a schema, for `not`, for the other branches of a `oneOf` and for the `else` of an `if`. */
export class ViolationFinder {
  constructor(
    private readonly languages: Languages,
    private readonly validator: Validator,
  ) {}

  /** @param type - The one type of `shape`, which `schema` allows. */
  find(shape: Shape, type: JsonType, { keywords }: Schema): Violations {
    const found: Violations = { ways: [], lastResorts: [] };
    if (type === 'object') {
      // Leaving out a property that the shape does not list costs nothing.
      const { names } = shape;
      const unlisted = keywords.required?.find((name) => !names.has(name));
      if (unlisted !== undefined) return { ways: [without(unlisted)], lastResorts: [] };
      this.ofObject(shape, keywords, found);
    }
    if (type === 'number') ofNumber(keywords, found);
    if (type === 'string') this.ofString(keywords, found);
    if (type === 'array') ofArray(keywords, found);
    if (keywords.values) ofValues(type, keywords.values, found);
    this.ofCombinations(keywords, found);
    return found;
  }

  private ofString({ minLength, maxLength, pattern, format }: Keywords, { ways }: Violations): void {
    const { languages } = this;
    if (minLength) ways.push({ maxLength: minLength - 1 });
    if (maxLength !== undefined) ways.push({ minLength: maxLength + 1 });
    if (pattern) ways.push({ pattern: languages.not(pattern) });
    if (format) ways.push({ pattern: languages.not(possibleValues(format)) });
  }

  private ofObject(shape: Shape, keywords: Keywords, found: Violations): void {
    const { validator } = this;
    const { ways, lastResorts } = found;
    const { names } = shape;
    const { required = [], properties = new Map<string, Schema>(), patternProperties = [] } = keywords;
    const { additionalProperties = ANYTHING, propertyNames, minProperties, maxProperties } = keywords;
    const withBroken = (name: string): Keywords[] =>
      validator
        .propertySchemas(keywords, name)
        .filter((schema) => schema !== ANYTHING)
        .map((schema) => ({ required: [name], properties: new Map([[name, schema.negation]]) }));

    for (const name of required) ways.push(without(name));
    for (const name of names) {
      if (propertyNames && validator.breaks(name, propertyNames, 'surely')) ways.push({ required: [name] });
      else ways.push(...withBroken(name));
    }
    if (minProperties) ways.push({ maxProperties: minProperties - 1 });
    if (maxProperties !== undefined) ways.push({ minProperties: maxProperties + 1 });

    for (const name of properties.keys()) if (!names.has(name)) lastResorts.push(...withBroken(name));
    const hasUnlisted = shape.wantsOthers || shape.all('patternProperties').length > 0;
    if (!hasUnlisted) return;
    if (additionalProperties !== ANYTHING) {
      // Every property is an additional one with a wrong value, and there is at least one.
      lastResorts.push({
        properties: new Map(Array.from(properties.keys(), (name) => [name, NOTHING])),
        patternProperties: patternProperties.map((each) => ({ names: each.names, schema: NOTHING })),
        additionalProperties: additionalProperties.negation,
        minProperties: 1,
      });
      found.inexpressible = 'additionalProperties';
    }
    if (patternProperties.length > 0) found.inexpressible = 'patternProperties';
    if (propertyNames) found.inexpressible = 'propertyNames';
  }

  private ofCombinations({ allOf = [], anyOf, oneOf, not }: Keywords, { ways }: Violations): void {
    for (const part of allOf) ways.push({ not: part });
    for (const branches of [anyOf, oneOf]) if (branches) ways.push({ allOf: branches.map(({ negation }) => negation) });
    oneOf?.forEach((branch, index) => {
      this.languages.budget.spend(index);
      if (index > 0) ways.push({ allOf: [branch], anyOf: oneOf.slice(0, index) });
    });
    if (not) ways.push({ allOf: [not] });
  }
}

function without(name: string): Keywords {
  return { properties: new Map([[name, NOTHING]]) };
}

function ofNumber({ isInteger, bits, minimum, maximum, multipleOf }: Keywords, found: Violations): void {
  const { ways } = found;
  if (isInteger) ways.push({ notMultipleOf: 1 });
  if (multipleOf !== undefined) ways.push({ notMultipleOf: multipleOf });
  if (minimum !== undefined) ways.push({ maximum: nextDouble(minimum, -1) });
  if (maximum !== undefined) ways.push({ minimum: nextDouble(maximum, 1) });
  if (bits !== undefined) found.inexpressible = 'format';
}

function ofArray({ prefixItems = [], items, minItems, maxItems, uniqueItems }: Keywords, found: Violations): void {
  const { ways } = found;
  if (minItems) ways.push({ maxItems: minItems - 1 });
  if (maxItems !== undefined) ways.push({ minItems: maxItems + 1 });
  // Of the items that `items` covers, it is the first that breaks it.
  const schemas = items ? [...prefixItems, items] : prefixItems;
  schemas.forEach((schema, index) => {
    if (schema === ANYTHING) return;
    ways.push({ minItems: index + 1, prefixItems: [...Array<Schema>(index).fill(ANYTHING), schema.negation] });
  });
  if (uniqueItems) found.inexpressible = 'uniqueItems';
  else if (items && items !== ANYTHING && items !== NOTHING) found.inexpressible = 'items';
}

function ofValues(type: JsonType, values: readonly unknown[], found: Violations): void {
  if (type !== 'array' && type !== 'object') {
    found.ways.push({ otherThan: values });
    return;
  }
  // An array or an object is sure to differ from the listed ones if it is larger.
  const sizes = values
    .filter((value) => jsonTypeOf(value) === type)
    .map((value) => Object.keys(value as object).length);
  const larger = Math.max(-1, ...sizes) + 1;
  if (larger <= 1) found.ways.push(type === 'array' ? { minItems: larger } : { minProperties: larger });
  else found.inexpressible = 'enum or const';
}
