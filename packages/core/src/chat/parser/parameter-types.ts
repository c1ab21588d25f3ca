import { isRecord, jsonTypeOf } from '../../json';

type Types = readonly string[];

export const ANY_TYPE: Types = ['string', 'number', 'boolean', 'null', 'array', 'object'];

/** Bounds the walk of a schema that refers to itself. */
const MAX_VISITS = 256;

/**
 * The JSON types that a tool's schema leaves open for one parameter, or without `key` for one that it does not list. An
 * integer counts as a number. The reply's parser reads an unquoted value by these, so a grammar must write it by them.
 */
export function parameterTypes(root: unknown, key?: string): readonly string[] {
  let visits = 0;

  /** Combines what `own` says of a schema and of those that it is made of. */
  function walk(schema: unknown, own: (schema: Record<string, unknown>) => Types[]): Types {
    if (schema === false) return [];
    if (!isRecord(schema) || ++visits > MAX_VISITS) return ANY_TYPE;
    const parts = [resolve(root, schema.$ref), ...listed(schema.allOf)].map((part) => walk(part, own));
    const unions = [schema.anyOf, schema.oneOf]
      .filter((branches) => branches !== undefined)
      .map((branches) => listed(branches).flatMap((branch) => walk(branch, own)));
    const limits = [...own(schema), ...parts, ...unions];
    return ANY_TYPE.filter((type) => limits.every((types) => types.includes(type)));
  }

  const types = walk(root, ({ properties, patternProperties, additionalProperties }) => {
    if (key !== undefined && isRecord(properties) && Object.hasOwn(properties, key))
      return [walk(properties[key], ownTypes)];
    // A client's pattern is not run here, since it could take any time. So any of them may be the one that matches.
    const byPattern = isRecord(patternProperties) ? Object.values(patternProperties) : [];
    return [[...byPattern, additionalProperties].flatMap((schema) => walk(schema, ownTypes))];
  });
  return types.length > 0 ? types : ANY_TYPE;
}

function ownTypes(schema: Record<string, unknown>): Types[] {
  const { type = ANY_TYPE } = schema;
  const names = [type, schema.nullable === true ? 'null' : []].flat();
  return [
    names.map((name) => (name === 'integer' ? 'number' : (name as string))),
    Array.isArray(schema.enum) ? schema.enum.map(jsonTypeOf) : ANY_TYPE,
    'const' in schema ? [jsonTypeOf(schema.const)] : ANY_TYPE,
  ];
}

function resolve(root: unknown, reference: unknown): unknown {
  if (typeof reference !== 'string' || !/^#(\/|$)/.test(reference)) return undefined;
  const [, ...keys] = reference.split('/').map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
  return keys.reduce((schema, key) => (schema as Record<string, unknown> | undefined)?.[key], root);
}

function listed(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
