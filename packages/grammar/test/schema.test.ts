import { cpu } from '@tokenstep/backend-cpu';
import { generate } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import fc from 'fast-check';
import { expect, expectTypeOf, test } from 'vitest';
import { z } from 'zod';
import { expectError } from '../../../test/support/errors';
import { piecesGguf } from '../../../test/support/sentence-piece';
import { fixture } from '../../../test/support/sources';
import { compileGrammar } from '../src';
import { object, SCHEMAS, spaced, validator } from './schemas';
import { acceptedOf, bytes, samples, tokensOf } from './walk';

test.each(SCHEMAS)('%j allows its values, and only what Ajv does', async (schema, ...values) => {
  const texts = values.map(spaced);
  expect(await acceptedOf({ schema }, texts)).toEqual(texts);
  const made = await samples({ schema }, 12);
  expect(made.filter((text) => !validator(schema)(JSON.parse(text)))).toEqual([]);
});

test('over 200 generations, with byte-level and SentencePiece vocabularies, each validates or is cut', async () => {
  const finishes = { stop: 0, length: 0, aborted: 0 };
  for (const source of [fixture('tiny/llama.gguf'), await piecesGguf()]) {
    await using model = await cpu({ threads: 1 }).load(source);
    const closing = Array.from({ length: model.info.vocabSize }, (_, token) => token).filter((token) =>
      /["\]}@]/.test(model.tokenizer.decode([token])),
    );
    const logitBias = new Map(closing.map((token) => [token, 4]));
    for (const [schema] of SCHEMAS) {
      using grammar = await compileGrammar(model, { schema });
      const sampler = createSampler({ temperature: 1.5, logitBias, processors: [grammar.processor] });
      const run = (seed: number) => generate(model, { prompt: 'JSON:', sampler, seed, maxTokens: 90 });
      for (const { text, finishReason } of await Promise.all([1, 2, 3].map(run))) {
        finishes[finishReason]++;
        if (finishReason === 'stop') expect(validator(schema)(await grammar.parse(text)), text).toBe(true);
      }
    }
  }
  expect(finishes.stop).toBeGreaterThanOrEqual(200);
});

test('a number is allowed exactly when it is within its bounds', async () => {
  const decimal = fc.tuple(fc.integer({ min: -1200, max: 1200 }), fc.constantFrom(1, 10, 1000)).map(([a, b]) => a / b);
  const keywords = fc.tuple(
    fc.constantFrom('minimum', 'exclusiveMinimum'),
    fc.constantFrom('maximum', 'exclusiveMaximum'),
  );
  const type = fc.constantFrom('integer', 'number');
  await fc.assert(
    fc.asyncProperty(type, keywords, decimal, decimal, fc.array(decimal), async (type, [low, high], a, b, others) => {
      const schema = { anyOf: [{ type, [low]: Math.min(a, b), [high]: Math.max(a, b) }, { type: 'null' }] };
      const near = [a, b, 0].flatMap((bound) => [0, 1, -1, 0.001, -0.001].map((step) => +(bound + step).toFixed(3)));
      const texts = [...near, ...others].map(String);
      const isValid = validator(schema);
      expect(await acceptedOf({ schema }, texts)).toEqual(texts.filter((text) => isValid(Number(text))));
    }),
    { numRuns: 40 },
  );
  const open = { exclusiveMinimum: 0, exclusiveMaximum: 1 };
  const [nines, rounded] = [16, 17].map((count) => `0.${'9'.repeat(count)}`);
  expect(await acceptedOf({ schema: open }, [nines, rounded, '0.0', '1.0', '1.9'])).toEqual([nines]);
});

test('counts hold at their edges, however large', async () => {
  const strings = (lengths: number[]) => lengths.map((length) => `"${'é'.repeat(length)}"`);
  const within = (minLength: number, maxLength: number, lengths: number[]) =>
    acceptedOf({ schema: { minLength, maxLength } }, strings(lengths));
  expect(await within(33, 100, [32, 33, 64, 65, 97, 100, 101])).toEqual(strings([33, 64, 65, 97, 100]));
  expect(await within(0, 2 ** 31, [0, 70])).toEqual(strings([0, 70]));
  for (const schema of [
    { pattern: '^[a-z]+(-[a-z]+)*$', minLength: 1e9, maxLength: 1e9 },
    { format: 'uri', minLength: 1e9 },
    { items: { type: 'object' }, minItems: 1e9, maxItems: 1e15 },
    { minProperties: 1e9, propertyNames: { pattern: '^a' } },
  ]) {
    using grammar = await compileGrammar(bytes, { schema });
    expect(tokensOf(grammar.mask([]))).toHaveLength(1);
  }
});

test('a further property cannot take the name of a listed one', async () => {
  const schema = object({ a: { type: 'integer' } }, { additionalProperties: { type: 'string' } });
  const texts = ['{"a": 1, "b": ""}', '{"a": 1, "a": ""}', '{"a": 1, "\\u0061": ""}'];
  expect(await acceptedOf({ schema }, texts)).toEqual(texts.slice(0, 1));
});

test.each<[string, unknown]>([
  ['uniqueItems', true],
  ['contains', {}],
  ['unevaluatedProperties', false],
  ['unevaluatedItems', false],
  ['$dynamicRef', '#a'],
  ['$ref', 'other.json#/a'],
  ['pattern', '(a)\\1'],
  ['pattern', '\\p{L}'],
  ['pattern', '\\bword'],
  ['patternProperties', { '(?<=a)b': {} }],
])('%s: %j is refused by name and place', async (keyword, value) => {
  const refusal = compileGrammar(bytes, { schema: object({ a: { [keyword]: value } }) });
  await expectError(refusal, 'UNSUPPORTED_SCHEMA', new RegExp(`^${keyword.replace('$', '\\$')} .*at #/properties/a `));
});

test.each<[object, string]>([
  [{ type: 'text' }, 'type at #'],
  [{ minLength: -1 }, 'minLength at #'],
  [{ properties: { a: 1 } }, '#/properties/a'],
  [{ $ref: '#/$defs/none' }, 'leads nowhere'],
  [{ anyOf: [{ $ref: '#' }] }, 'defined as itself'],
  [object({ a: { $ref: '#' } }), 'no text at all'],
  [{ type: 'integer', minimum: 1.2, maximum: 1.8 }, 'no text at all'],
  [{ type: 'integer', multipleOf: 10, minimum: 11, maximum: 19 }, 'no text at all'],
  [{ type: 'string', pattern: '^(ab)+$', minLength: 5, maxLength: 5 }, 'no text at all'],
  [{ type: 'array', items: { type: 'boolean' }, uniqueItems: true, minItems: 3 }, 'no text at all'],
  [{ type: 'object', propertyNames: { enum: ['a', 'b'] }, minProperties: 3 }, 'no text at all'],
  [{ not: { $ref: '#' } }, 'defined as itself'],
  [{ allOf: Array(30).fill({ anyOf: [{}, {}] }) }, 'more than'],
])('%j is an invalid grammar', async (schema, message) => {
  await expectError(compileGrammar(bytes, { schema }), 'INVALID_GRAMMAR', message);
});

test('an opposite that no grammar can write is refused by name and place', async () => {
  const schema = object({ a: { type: 'array', not: { uniqueItems: true } } });
  await expectError(compileGrammar(bytes, { schema }), 'UNSUPPORTED_SCHEMA', 'uniqueItems at #/properties/a/not');
});

test.each<[object, string[], string[]]>([
  [{ type: 'integer', format: 'int32' }, ['2147483647', '-2147483648'], ['2147483648', '-2147483649', '7.5']],
  [{ format: 'int64' }, ['9223372036854775807', '-9223372036854775808'], ['9223372036854775808']],
  [{ multipleOf: 0.01 }, ['0.07', '1.250', '-3'], ['1.255', '1e-3', '12345678901234.56']],
  [{ type: 'integer', multipleOf: 5 }, ['9007199254740990'], ['16', '9007199254740995']],
  [{ type: 'integer', multipleOf: 1.5 }, ['3', '-6'], ['1.5', '2', '3.0']],
  [{ type: 'integer', minimum: 1, exclusiveMinimum: true, maximum: 3, exclusiveMaximum: false }, ['2', '3'], ['1']],
  [{ properties: { a: { type: 'null', required: true } } }, ['{"a": null}'], ['{}']],
  [{ type: 'string', nullable: true, enum: ['a'] }, ['"a"'], ['null']],
  [
    { items: { type: 'string' }, uniqueItems: true },
    ['["é", "éa"]', '["a\\\\", "a"]'],
    ['["a", "b", "a"]', '["é", "\\u00e9"]', '["\\"", "\\""]'],
  ],
  [{ type: 'object', minProperties: 2 }, ['{"key1": 1, "key2": "key1"}'], ['{"a": 1}', '{"a": "b", "a": 2}']],
])('%j allows %j and not %j', async (schema, good, bad) => {
  expect(await acceptedOf({ schema }, [...good, ...bad])).toEqual(good);
});

test('a schema of many parts compiles, and each part holds', async () => {
  const names = Array.from({ length: 1500 }, (_, index) => `property_${index}`);
  const optional = { properties: Object.fromEntries(names.map((name) => [name, { type: 'integer' }])) };
  const texts = ['{"property_7": 1, "property_1499": 2}', '{"property_7": 1, "property_6": 2}'];
  expect(await acceptedOf({ schema: optional }, texts)).toEqual(texts.slice(0, 1));
  const titled = { oneOf: names.map((name) => ({ const: name, title: name })) };
  expect(await acceptedOf({ schema: titled }, ['"property_1499"', '"property_1500"'])).toEqual(['"property_1499"']);
  const tagged = { oneOf: names.slice(0, 500).map((name, n) => object({ kind: { const: name }, n: { const: n } })) };
  const kinds = [499, 498].map((n) => `{"kind": "property_499", "n": ${n}}`);
  expect(await acceptedOf({ schema: tagged }, kinds)).toEqual(kinds.slice(0, 1));
});

test('a Standard Schema gives a typed value, after its own checks and transforms', async () => {
  const schema = z.object({
    name: z.string().transform((name) => name.length),
    even: z.int().refine((number) => number % 2 === 0, 'is odd'),
  });
  using grammar = await compileGrammar(bytes, { schema });
  const value = await grammar.parse('{"name": "Ann", "even": 2}');
  expectTypeOf(value).toEqualTypeOf<{ name: number; even: number }>();
  expect(value).toEqual({ name: 3, even: 2 });
  await expectError(grammar.parse('{"name": "Ann", "even": 3}'), 'INVALID_OUTPUT', 'even: is odd');
  await expectError(grammar.parse('{"name": "An'), 'INVALID_OUTPUT', 'length');
  await expectError(compileGrammar(bytes, { schema: z.date() }), 'UNSUPPORTED_SCHEMA', 'Date');
  const silent = { '~standard': { version: 1, vendor: 'old', validate: () => ({ value: 1 }) } };
  await expectError(compileGrammar(bytes, { schema: silent }), 'UNSUPPORTED_SCHEMA', 'old schema');
});

test('two enums share an object whatever the order of its properties', async () => {
  const schema = { allOf: [{ enum: [{ a: 1, b: [2] }, { a: 2 }, 1] }, { enum: [{ b: [2], a: 1 }, '1'] }] };
  expect(await acceptedOf({ schema }, ['{"a": 1, "b": [2]}', '{"a": 2}', '1', '"1"'])).toEqual(['{"a": 1, "b": [2]}']);
});
