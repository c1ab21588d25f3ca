import { TokenstepError } from '@tokenstep/core';
import { FORMATS } from './formats';

/** A schema whose keywords have been checked. */
export interface Keywords {
  type?: string | string[];
  enum?: unknown[];
  const?: unknown;
  $ref?: string;
  allOf?: unknown[];
  anyOf?: unknown[];
  oneOf?: unknown[];
  minLength?: number;
  maxLength?: number;
  pattern?: string;
  format?: string;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  prefixItems?: unknown[];
  items?: unknown;
  additionalItems?: unknown;
  minItems?: number;
  maxItems?: number;
  properties?: Record<string, unknown>;
  required?: string[];
  additionalProperties?: unknown;
  propertyNames?: unknown;
}

/** A schema, and where it is in its document. */
export interface Located<Schema = unknown> {
  readonly schema: Schema;
  readonly path: string;
}

type Check = readonly [expected: string, test: (value: unknown) => boolean];

export const TYPES = ['string', 'number', 'integer', 'boolean', 'null', 'array', 'object'];

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const isSchema = (value: unknown): boolean => typeof value === 'boolean' || isRecord(value);

const TEXT: Check = ['a string', (value) => typeof value === 'string'];
const NUMBER: Check = ['a number', Number.isFinite];
const COUNT: Check = ['an integer of 0 or more', (value) => Number.isInteger(value) && (value as number) >= 0];
const LIST: Check = ['an array', Array.isArray];
const SCHEMA: Check = ['a schema', isSchema];

const ENFORCED: Record<keyof Keywords, Check> = {
  type: [`among ${TYPES.join(', ')}`, (value) => [value].flat().every((name) => TYPES.includes(name as string))],
  enum: LIST,
  const: ['JSON', () => true],
  $ref: TEXT,
  allOf: LIST,
  anyOf: LIST,
  oneOf: LIST,
  minLength: COUNT,
  maxLength: COUNT,
  pattern: TEXT,
  format: TEXT,
  minimum: NUMBER,
  maximum: NUMBER,
  exclusiveMinimum: NUMBER,
  exclusiveMaximum: NUMBER,
  prefixItems: LIST,
  additionalItems: SCHEMA,
  minItems: COUNT,
  maxItems: COUNT,
  items: ['a schema or an array', (value) => isSchema(value) || Array.isArray(value)],
  properties: ['an object', isRecord],
  additionalProperties: SCHEMA,
  propertyNames: SCHEMA,
  required: ['an array of strings', (value) => Array.isArray(value) && value.every(TEXT[1])],
};

/** Keywords that no value can break. */
const ANNOTATIONS = new Set([
  ...['$schema', '$comment', '$defs', 'definitions', 'title', 'description', 'default', 'examples', 'example'],
  ...['deprecated', 'readOnly', 'writeOnly', 'contentEncoding', 'contentMediaType', 'discriminator', 'id'],
]);

/** Refuses, by name, every keyword that is neither enforced nor an annotation. */
export function checkKeywords({ schema, path }: Located): Located<Keywords> {
  if (!isRecord(schema))
    throw new TokenstepError('INVALID_GRAMMAR', `The schema at ${path} must be an object or a boolean.`);
  for (const [keyword, value] of Object.entries(schema)) {
    if (Object.hasOwn(ENFORCED, keyword)) {
      const [expected, test] = ENFORCED[keyword as keyof Keywords];
      if (!test(value)) throw new TokenstepError('INVALID_GRAMMAR', `${keyword} at ${path} must be ${expected}.`);
      continue;
    }
    // Below the root, an $id would change what references mean.
    const isIdle = (keyword === 'uniqueItems' && value === false) || (keyword === '$id' && path.endsWith('#'));
    if (!isIdle && !ANNOTATIONS.has(keyword) && !keyword.startsWith('x-')) throw unsupported(keyword, path);
  }
  const { format, pattern } = schema as Keywords;
  // Zod gives its own formats a name, and defines them with a pattern.
  if (format !== undefined && !FORMATS.has(format) && pattern === undefined) {
    throw unsupported(`format '${format}'`, path, `give a pattern, or use one of ${[...FORMATS.keys()].join(', ')}`);
  }
  return { schema, path };
}

export function unsupported(
  keyword: string,
  path: string,
  remedy = 'remove it, and check the value afterwards',
): TokenstepError {
  return new TokenstepError('UNSUPPORTED_SCHEMA', `${keyword} at ${path} cannot be enforced: ${remedy}.`);
}

/** What lies under some keys of a schema, which is undefined if nothing does. */
export function descend(from: Located, ...keys: (string | number)[]): Located {
  return keys.reduce<Located>(({ schema, path }, key) => {
    const isThere = typeof schema === 'object' && schema !== null && Object.hasOwn(schema, key);
    return {
      schema: isThere ? (schema as Record<string, unknown>)[key] : undefined,
      path: `${path}/${String(key).replaceAll('~', '~0').replaceAll('/', '~1').replaceAll('#', '%23')}`,
    };
  }, from);
}
