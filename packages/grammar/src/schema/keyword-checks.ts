import { TokenstepError } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import { pathOf, type Place } from './references';
import { JSON_TYPES } from './schema';

/** The keywords that are enforced, as a document has them. Any other is an annotation, or among `UNENFORCED`. */
export interface WrittenKeywords {
  type?: string | string[];
  nullable?: unknown;
  enum?: unknown[];
  const?: unknown;
  $ref?: string;
  allOf?: unknown[];
  anyOf?: unknown[];
  oneOf?: unknown[];
  not?: unknown;
  if?: unknown;
  then?: unknown;
  else?: unknown;
  minimum?: number;
  maximum?: number;
  /** In draft 4 and OpenAPI 3.0, these two are booleans that modify the two above. */
  exclusiveMinimum?: number | boolean;
  exclusiveMaximum?: number | boolean;
  multipleOf?: number;
  minLength?: number;
  maxLength?: number;
  pattern?: string;
  format?: string;
  prefixItems?: unknown[];
  items?: unknown;
  additionalItems?: unknown;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;
  properties?: Record<string, unknown>;
  patternProperties?: Record<string, unknown>;
  additionalProperties?: unknown;
  propertyNames?: unknown;
  /** In draft 3, a property says of itself that it is required. */
  required?: string[] | boolean;
  minProperties?: number;
  maxProperties?: number;
  dependencies?: Record<string, unknown>;
  dependentRequired?: Record<string, unknown>;
  dependentSchemas?: Record<string, unknown>;
}

/** The keywords of JSON Schema that a value can break, and that no grammar here can enforce. */
export const UNENFORCED = ['contains', 'unevaluatedItems', 'unevaluatedProperties', '$dynamicRef', '$recursiveRef'];

type Check = readonly [expected: string, test: (value: unknown) => boolean];

const TYPE_NAMES: readonly unknown[] = [...JSON_TYPES, 'integer'];

const isSchema = (value: unknown): boolean => typeof value === 'boolean' || isRecord(value);
const isNames = (value: unknown): boolean => Array.isArray(value) && value.every((name) => typeof name === 'string');
const isType = (value: unknown): boolean => TYPE_NAMES.includes(value);

const ANY: Check = ['JSON', () => true];
const TEXT: Check = ['a string', (value) => typeof value === 'string'];
const NUMBER: Check = ['a number', Number.isFinite];
const BOUND: Check = ['a number', (value) => typeof value === 'boolean' || Number.isFinite(value)];
const COUNT: Check = ['an integer of 0 or more', (value) => Number.isInteger(value) && (value as number) >= 0];
const LIST: Check = ['an array', Array.isArray];
const OBJECT: Check = ['an object', isRecord];
const SCHEMA: Check = ['a schema', isSchema];
const DEPENDENCIES: Check = [
  'an object of schemas, or of arrays of strings',
  (value) => isRecord(value) && Object.values(value).every((each) => isSchema(each) || isNames(each)),
];

const CHECKS = new Map<string, Check>(
  Object.entries({
    type: [`among ${TYPE_NAMES.join(', ')}`, (value) => (Array.isArray(value) ? value.every(isType) : isType(value))],
    nullable: ANY,
    enum: LIST,
    const: ANY,
    $ref: TEXT,
    allOf: LIST,
    anyOf: LIST,
    oneOf: LIST,
    not: SCHEMA,
    if: SCHEMA,
    then: SCHEMA,
    else: SCHEMA,
    minimum: NUMBER,
    maximum: NUMBER,
    exclusiveMinimum: BOUND,
    exclusiveMaximum: BOUND,
    multipleOf: ['a number above 0', (value) => Number.isFinite(value) && (value as number) > 0],
    minLength: COUNT,
    maxLength: COUNT,
    pattern: TEXT,
    format: TEXT,
    prefixItems: LIST,
    items: ['a schema or an array', (value) => isSchema(value) || Array.isArray(value)],
    additionalItems: SCHEMA,
    minItems: COUNT,
    maxItems: COUNT,
    uniqueItems: ['true or false', (value) => typeof value === 'boolean'],
    properties: OBJECT,
    patternProperties: OBJECT,
    additionalProperties: SCHEMA,
    propertyNames: SCHEMA,
    required: ['an array of strings', (value) => typeof value === 'boolean' || isNames(value)],
    minProperties: COUNT,
    maxProperties: COUNT,
    dependencies: DEPENDENCIES,
    dependentRequired: DEPENDENCIES,
    dependentSchemas: DEPENDENCIES,
  } satisfies Record<keyof WrittenKeywords, Check>),
);

export function isEnforced(keyword: string): boolean {
  return CHECKS.has(keyword);
}

/** Checks that each enforced keyword at a place has a value of the right kind. */
export function checkKeywords(place: Place): WrittenKeywords {
  const json = place.json as Record<string, unknown>;
  for (const keyword of Object.keys(json)) {
    const check = CHECKS.get(keyword);
    if (check && !check[1](json[keyword]))
      throw new TokenstepError('INVALID_GRAMMAR', `${keyword} at ${pathOf(place)} must be ${check[0]}.`);
  }
  return json;
}
