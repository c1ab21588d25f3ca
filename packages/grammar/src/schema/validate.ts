import { isRecord, jsonTypeOf } from '@tokenstep/core/authoring';
import { countChars } from '../language/char-set';
import { matches } from '../language/edges';
import type { Languages } from '../language/languages';
import { isMultiple } from './decimal';
import { possibleValues, usualValues } from './formats';
import type { Keywords, Schema } from './schema';
import { distinct, includes } from './values';

/**
 * How to count a string that some validators would take for its `format` and others would not. A value is generated
 * only if it `'surely'` satisfies what it must, and not even `'possibly'` what it must not.
 */
export type Certainty = 'surely' | 'possibly';

/** Checks given values against schemas: those of an `enum`, and the names of properties. */
export class Validator {
  constructor(private readonly languages: Languages) {}

  satisfies(value: unknown, schema: Schema, certainty: Certainty): boolean {
    const { keywords } = schema;
    if (!this.satisfiesOwn(value, keywords, certainty)) return false;
    const { allOf, anyOf, oneOf, not } = keywords;
    const holds = (part: Schema): boolean => this.satisfies(value, part, certainty);
    const fails = (part: Schema): boolean => this.breaks(value, part, certainty);
    if (allOf && !allOf.every(holds)) return false;
    if (anyOf && !anyOf.some(holds)) return false;
    if (oneOf) {
      const unbroken = oneOf.filter((part) => !fails(part));
      if (unbroken.length > 1 || !(unbroken.length === 1 ? unbroken : oneOf).some(holds)) return false;
    }
    return !not || fails(not);
  }

  breaks(value: unknown, schema: Schema, certainty: Certainty): boolean {
    return !this.satisfies(value, schema, certainty === 'surely' ? 'possibly' : 'surely');
  }

  /** Leaves out the keywords that combine schemas. */
  satisfiesOwn(value: unknown, keywords: Keywords, certainty: Certainty): boolean {
    this.languages.budget.spend(1 / 4);
    const { types, values, otherThan } = keywords;
    if (types && !types.includes(jsonTypeOf(value))) return false;
    if (values && !includes(values, value)) return false;
    if (otherThan && includes(otherThan, value)) return false;
    if (typeof value === 'number') return isNumberValid(value, keywords);
    if (typeof value === 'string') return this.isStringValid(value, keywords, certainty);
    if (Array.isArray(value)) return this.isArrayValid(value, keywords, certainty);
    return !isRecord(value) || this.isObjectValid(value, keywords, certainty);
  }

  /** The schemas that one schema gives to a property. */
  propertySchemas({ properties, patternProperties, additionalProperties }: Keywords, name: string): Schema[] {
    const named = properties?.get(name);
    const schemas = named ? [named] : [];
    for (const { names, schema } of patternProperties ?? [])
      if (matches(this.languages, names, name)) schemas.push(schema);
    return schemas.length === 0 && additionalProperties ? [additionalProperties] : schemas;
  }

  private isStringValid(value: string, keywords: Keywords, certainty: Certainty): boolean {
    const { languages } = this;
    const { minLength, maxLength, pattern, format } = keywords;
    const isSized = minLength !== undefined || maxLength !== undefined;
    if (isSized && !isBetween(countChars(value), minLength, maxLength)) return false;
    if (pattern && !matches(languages, pattern, value)) return false;
    if (!format) return true;
    const formatted = certainty === 'surely' ? usualValues(languages, format) : possibleValues(format);
    return matches(languages, formatted, value);
  }

  private isArrayValid(value: readonly unknown[], keywords: Keywords, certainty: Certainty): boolean {
    if (!isBetween(value.length, keywords.minItems, keywords.maxItems)) return false;
    if (keywords.uniqueItems && distinct(value).length < value.length) return false;
    return value.every((item, index) => {
      const schema = itemSchema(keywords, index);
      return !schema || this.satisfies(item, schema, certainty);
    });
  }

  private isObjectValid(value: Record<string, unknown>, keywords: Keywords, certainty: Certainty): boolean {
    const { required = [], propertyNames, minProperties, maxProperties } = keywords;
    const names = Object.keys(value);
    if (!isBetween(names.length, minProperties, maxProperties)) return false;
    if (!required.every((name) => Object.hasOwn(value, name))) return false;
    if (propertyNames && !names.every((name) => this.satisfies(name, propertyNames, certainty))) return false;
    return names.every((name) =>
      this.propertySchemas(keywords, name).every((schema) => this.satisfies(value[name], schema, certainty)),
    );
  }
}

/** The schema that one schema gives to an item, if any. */
export function itemSchema({ prefixItems, items }: Keywords, index: number): Schema | undefined {
  return prefixItems?.at(index) ?? items;
}

function isNumberValid(value: number, keywords: Keywords): boolean {
  const { isInteger, bits, minimum, maximum, multipleOf, notMultipleOf } = keywords;
  if (isInteger && !Number.isInteger(value)) return false;
  if (bits !== undefined && BigInt.asIntN(bits, BigInt(value)) !== BigInt(value)) return false;
  if (multipleOf !== undefined && !isMultiple(value, multipleOf)) return false;
  if (notMultipleOf !== undefined && isMultiple(value, notMultipleOf)) return false;
  return isBetween(value, minimum, maximum);
}

function isBetween(value: number, min = -Infinity, max = Infinity): boolean {
  return min <= value && value <= max;
}
