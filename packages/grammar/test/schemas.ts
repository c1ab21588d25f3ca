import { Ajv } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020';
import formats from 'ajv-formats';
import { z } from 'zod';

const [string, integer] = [{ type: 'string' }, { type: 'integer' }];
export const object = (properties: object, more: object = {}) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  ...more,
});
export const DRAFT_7 = 'http://json-schema.org/draft-07/schema#';

/** Schemas, each with some values that its grammar must allow. */
export const SCHEMAS: [schema: object, ...values: unknown[]][] = [
  [{}, null, [1.5, { a: 'é\n' }], true],
  [{ type: 'object' }, {}, { a: [], b: {} }],
  [{ type: ['string', 'null'], maxLength: 2 }, null, '', '😀"'],
  [{ ...string, minLength: 3, maxLength: 40 }, 'a\\\u0001', 'x'.repeat(40)],
  [{ ...string, minLength: 35 }, 'y'.repeat(35), 'y'.repeat(99)],
  [{ ...string, pattern: '^a.\\d\\s[^x]"$' }, 'a"1\n\\"'],
  [{ ...string, pattern: '^a|b$', maxLength: 4 }, 'a..', '...b'],
  [{ ...string, pattern: '^(?!\\.)(?=.*\\d)[à-ÿ.0-9]+$', minLength: 2, maxLength: 6 }, 'é.1'],
  [{ ...string, format: 'date' }, '2024-02-29', '1999-12-31'],
  [{ ...string, format: 'time' }, '23:59:59.5+01:00'],
  [{ ...string, format: 'date-time' }, '2000-02-29T00:00:00Z'],
  [{ ...string, format: 'duration' }, 'P1Y2M3DT4H', 'PT5M', 'P2W'],
  [{ ...string, format: 'uuid' }, '123e4567-e89b-12d3-a456-426614174000'],
  [{ ...string, format: 'email', maxLength: 20 }, 'a.b+c@d-e.org'],
  [{ ...string, format: 'hostname' }, 'a-b.example'],
  [{ ...string, format: 'ipv4' }, '192.0.2.255'],
  [{ ...string, format: 'ipv6' }, '::', '::2', '2001:db8::', '1:2:3:4:5:6:7:8'],
  [{ ...string, format: 'uri' }, 'https://a.example:80/b%20?c=d#e'],
  [{ ...integer, minimum: -15, exclusiveMaximum: 230 }, -15, 0, 229],
  [{ ...integer, minimum: 1.5 }, 2, 1e15],
  [{ type: 'number', minimum: 0, maximum: 1 }, 0, 0.25, 1],
  [{ type: 'number', exclusiveMinimum: -1.5, exclusiveMaximum: 0 }, -1.49, -0.001],
  [{ type: 'number' }, -1.5e-7, 1e21],
  [{ enum: ['a"b', 'é\n\\', 1.5, null, [1]] }, 'a"b', 'é\n\\', 1.5, null, [1]],
  [{ ...string, enum: ['a', 'long', 1], maxLength: 2 }, 'a'],
  [{ enum: [{ a: 1 }, { a: 'x' }, {}, [], 7], properties: { a: integer }, required: ['a'], maximum: 3 }, []],
  [{ const: 'only' }, 'only'],
  [{ type: 'array', items: integer, minItems: 2, maxItems: 4 }, [1, 2], [1, 2, 3, 4]],
  [{ type: 'array', items: { const: 0 }, minItems: 34, maxItems: 70 }, Array(34).fill(0), Array(70).fill(0)],
  [{ type: 'array', prefixItems: [integer, string], items: false, minItems: 1 }, [1], [1, 'a']],
  [{ $schema: DRAFT_7, type: 'array', items: [string], additionalItems: integer, maxItems: 3 }, [], ['a', 1, 2]],
  [object({ 'a"b\\': integer, 'é/~#': string }, { required: ['z', 'é/~#'] }), { 'é/~#': '', z: 1 }],
  [object({ a: integer, b: false, c: integer }, { required: [] }), {}, { c: 1 }, { a: 1, c: 2 }],
  [object({ '': integer, a: integer }, { additionalProperties: string }), { '': 1, a: 2, ab: 'x' }],
  [{ propertyNames: { pattern: '^[ab]{1,2}$' }, properties: { c: {} }, additionalProperties: integer }, { ab: 1 }],
  [{ allOf: [integer, { minimum: 3 }, { maximum: 5 }] }, 3, 5],
  [{ allOf: [object({ a: integer }), object({ a: { maximum: 0 }, b: string })] }, { a: 0, b: '' }],
  [object({ a: integer, b: integer }, { required: [], anyOf: [{ required: ['a'] }, { required: ['b'] }] }), { b: 1 }],
  [{ anyOf: [{ ...string, maxLength: 1 }, { const: 'longer' }] }, 'l', 'longer'],
  [{ oneOf: [object({ kind: { const: 'a' } }), object({ kind: { enum: ['b'] }, n: integer }), string] }, { kind: 'a' }],
  [object({ next: { anyOf: [{ $ref: '#' }, { type: 'null' }] } }), { next: { next: null } }],
  [{ $ref: '#/$defs/a%20b', maximum: 9, $defs: { 'a b': { ...integer, minimum: 7 } } }, 7, 9],
  [{ ...string, format: 'uri' }, 'http://127.0.0.1:8080/a', 'http://[::1]:65535', 'mailto:a@b.org', 'git+ssh://a/b'],
  [{ ...string, format: 'uri-reference' }, '', '/a/b?c', '../a#b', 'https://a.example'],
  [{ ...string, format: 'json-pointer' }, '', '/a~1b/0'],
  [{ ...string, format: 'byte' }, '', 'aGk=', 'aGk+aQ=='],
  [{ ...string, format: 'uri', maxLength: 2083 }, `https://example.com/${'a'.repeat(2063)}`],
  [{ ...string, pattern: '^[a-z]+$', maxLength: 400 }, 'a'.repeat(400)],
  [{ ...string, pattern: '^(ab|cde)+$', minLength: 7, maxLength: 7 }, 'ababcde', 'cdeabab'],
  [{ ...string, format: 'colour', displayName: 'Colour', minlength: 9 }, 'red'],
  [{ ...string, nullable: true, maxLength: 9 }, null, 'a'],
  [{ ...integer, format: 'int32' }, -2147483648, 2147483647],
  [{ ...integer, multipleOf: 5 }, -15, 0, 1000000005],
  [{ ...integer, multipleOf: 86400, minimum: 1, maximum: 200000 }, 86400, 172800],
  [{ type: 'number', multipleOf: 0.25, exclusiveMinimum: 0, maximum: 9 }, 0.25, 1.5, 9],
  [{ type: 'number', not: { multipleOf: 2 }, minimum: 0, maximum: 9 }, 1, 2.5],
  [{ ...integer, not: { enum: [0, 7] } }, -1, 1, 70],
  [{ ...string, not: { anyOf: [{ const: 'a' }, { pattern: '^b' }] } }, '', 'ab'],
  [{ anyOf: [{ not: {} }, string] }, 'a'],
  [{ const: { a: 1, b: [2, 3] } }, { a: 1, b: [2, 3] }],
  [{ type: 'array', items: { enum: ['a', 'b', 1, 12] }, uniqueItems: true, minItems: 2 }, [12, 1], ['b', 'a', 1, 12]],
  [{ type: 'array', items: { ...integer, minimum: 1, maximum: 3 }, uniqueItems: true, minItems: 3 }, [3, 1, 2]],
  [{ type: 'array', items: { type: ['string', 'null'] }, uniqueItems: true }, ['a', null, 'ab', '"', '']],
  [{ type: 'array', items: { ...string, pattern: '^[ab]$' }, uniqueItems: true }, ['b', 'a']],
  [
    { patternProperties: { '^x_': integer, '^[xy]_n': { minimum: 5 } }, additionalProperties: false },
    { x_a: 1, x_n: 5 },
  ],
  [{ type: 'object', additionalProperties: integer, minProperties: 1, maxProperties: 2 }, { a: 1 }, { a: 1, b: 2 }],
  [
    { type: 'object', propertyNames: { pattern: '^[abc]$' }, minProperties: 3 },
    { c: 1, a: 2, b: 3 },
  ],
  [
    object({ a: integer, b: integer, c: integer }, { required: [], minProperties: 2, maxProperties: 2 }),
    { a: 1, c: 2 },
  ],
  [object({ a: integer, b: integer }, { required: [], dependentRequired: { a: ['b'] } }), {}, { b: 1 }, { a: 1, b: 2 }],
  [
    object({ a: integer, b: integer }, { required: [], oneOf: [{ required: ['a'] }, { required: ['b'] }] }),
    { a: 1 },
    { b: 1 },
  ],
  [{ oneOf: [integer, { type: 'number', minimum: 2 }] }, 1, 2.5],
  [{ ...string, oneOf: [{ format: 'date' }, { format: 'date-time' }] }, '2024-01-01', '2024-01-01T00:00:00Z'],
  [{ oneOf: [string, integer].map((items) => ({ type: 'array', items })) }, ['a', 'b'], [1]],
  [
    object(
      { kind: { enum: ['a', 'b'] }, n: integer },
      {
        if: { properties: { kind: { const: 'a' } } },
        then: { properties: { n: { minimum: 0 } } },
        else: { properties: { n: { maximum: -1 } } },
      },
    ),
    { kind: 'a', n: 0 },
    { kind: 'b', n: -1 },
  ],
  [
    {
      $id: 'https://a.example/s',
      $ref: 'n#small',
      $defs: { n: { $id: 'n', $defs: { s: { $anchor: 'small', enum: [1] } } } },
    },
    1,
  ],
  [z.toJSONSchema(z.email().max(254)), 'ann@example.org'],
  [z.toJSONSchema(z.xor([z.object({ a: z.string() }), z.object({ b: z.never().optional(), c: z.int() })])), { c: 1 }],
  [z.toJSONSchema(z.object({ id: z.uuid(), at: z.iso.datetime(), n: z.int().positive() }))],
  [z.toJSONSchema(z.email()), 'ann@example.org'],
  [z.toJSONSchema(z.record(z.enum(['a', 'b']), z.boolean())), { a: true, b: false }],
  [z.toJSONSchema(z.discriminatedUnion('t', [z.object({ t: z.literal(1) }), z.object({ t: z.literal(2) })])), { t: 2 }],
];

const [ajv7, ajv2020] = [Ajv, Ajv2020].map((Class) => formats(new Class({ strict: false, strictNumbers: true })));

export const validator = (schema: object) =>
  ('$schema' in schema && schema.$schema === DRAFT_7 ? ajv7 : ajv2020).compile(schema);

/** JSON as the grammars space it. */
export const spaced = (value: unknown) =>
  JSON.stringify(value).replace(/"(\\.|[^"\\])*"|[,:]/g, (part) => (part.length > 1 ? part : `${part} `));
