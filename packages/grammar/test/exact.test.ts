// The masks against independent answers: a list, a brute-force reading of a grammar, and Ajv.
import { TokenstepError } from '@tokenstep/core';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileGrammar, type GrammarSource } from '../src';
import { DRAFT_7, spaced, validator } from './schemas';
import { bytes, enumerate, walk } from './walk';

/** Undefined for a grammar that is refused with one of `messages`. */
async function compileUnless(source: GrammarSource, messages: RegExp) {
  try {
    return await compileGrammar(bytes, source);
  } catch (error) {
    if (error instanceof TokenstepError && messages.test(error.message)) return undefined;
    throw error;
  }
}

test('a list allows its texts and no others, as an enum, as choices and in GBNF', async () => {
  const word = fc.string({ unit: fc.constantFrom('a', 'b', '_', 'é', '😀', '\uffff'), maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(fc.uniqueArray(word, { minLength: 1, maxLength: 12 }), async (words) => {
      const quoted = words.map((each) => `"${each}"`);
      const cases: [GrammarSource, string[]][] = [
        [{ schema: { enum: words } }, quoted],
        [{ choices: words }, words],
        [{ gbnf: `root ::= ${quoted.join(' | ')}` }, words],
        [{ regex: words.join('|') }, words],
      ];
      for (const [source, texts] of cases) {
        using grammar = await compileGrammar(bytes, source);
        expect(enumerate(grammar)).toEqual({ texts: texts.toSorted(), hasMore: false });
      }
    }),
  );
});

type Expression = string | { rule: number } | { of: Expression; min: number; max: number } | Expression[][];

const RULES = 3;
const LONGEST = 6;

const { expression, alternatives } = fc.letrec<{ expression: Expression; alternatives: Expression[][] }>((tie) => ({
  expression: fc.oneof(
    { maxDepth: 3, withCrossShrink: true },
    { arbitrary: fc.constantFrom('a', 'b', 'ab', ''), weight: 4 },
    { arbitrary: fc.record({ rule: fc.nat(RULES - 1) }), weight: 4 },
    fc
      .tuple(tie('expression'), fc.nat(2), fc.constantFrom(0, 1, 2, Infinity))
      .map(([of, min, more]) => ({ of, min, max: min + more })),
    tie('alternatives'),
  ),
  alternatives: fc.array(fc.array(tie('expression'), { maxLength: 3 }), { minLength: 1, maxLength: 3 }),
}));

function toGbnf(node: Expression): string {
  if (typeof node === 'string') return `"${node}"`;
  if (Array.isArray(node)) return `(${node.map((items) => items.map(toGbnf).join(' ')).join(' | ')})`;
  if ('rule' in node) return `r${node.rule}`;
  return `(${toGbnf(node.of)}){${node.min},${node.max < Infinity ? node.max : ''}}`;
}

/** The texts of the first rule, by growing each rule's set until none changes. A longer text is cut, and ends in `+`. */
function bruteForce(bodies: Expression[]): Set<string> {
  const sets = bodies.map(() => new Set<string>());
  const cut = (text: string) => (text.length > LONGEST ? `${text.slice(0, LONGEST)}+` : text);
  const join = (lefts: Set<string>, rights: Set<string>) =>
    new Set([...lefts].flatMap((left) => [...rights].map((right) => cut(left + right))));
  function textsOf(node: Expression): Set<string> {
    if (typeof node === 'string') return new Set([node]);
    if (Array.isArray(node))
      return new Set(node.flatMap((items) => [...items.map(textsOf).reduce(join, new Set(['']))]));
    if ('rule' in node) return sets[node.rule];
    const [once, all] = [textsOf(node.of), new Set<string>()];
    for (let count = 0, texts = new Set(['']); count <= Math.min(node.max, LONGEST + 1); count++) {
      if (count >= node.min) for (const text of texts) all.add(text);
      texts = join(texts, once);
    }
    return all;
  }
  for (let hasGrown = true; hasGrown;) {
    const before = sets.map(({ size }) => size).join();
    bodies.forEach((body, rule) => (sets[rule] = textsOf(body)));
    hasGrown = sets.map(({ size }) => size).join() !== before;
  }
  return sets[0];
}

test('random grammars, ambiguous and left-recursive ones too, allow exactly the beginnings of their texts', async () => {
  let withManyTexts = 0;
  await fc.assert(
    fc.asyncProperty(fc.tuple(alternatives, alternatives, expression), async (bodies) => {
      const gbnf = ['root ::= r0', ...bodies.map((body, rule) => `r${rule} ::= ${toGbnf(body)}`)].join('\n');
      const expected = [...bruteForce(bodies)].sort();
      using grammar = await compileUnless({ gbnf }, /no text at all/);
      if (!grammar) return void expect(expected).toEqual([]);
      const whole = expected.filter((text) => !text.endsWith('+'));
      expect(enumerate(grammar, LONGEST)).toEqual({ texts: whole, hasMore: whole.length < expected.length });
      // Whatever the masks let begin is the beginning of some text.
      const starts = (tokens: number[]): string[] =>
        tokens.length === LONGEST
          ? [String(Buffer.from(tokens))]
          : [97, 98]
              .filter((byte) => grammar.mask(tokens)[3] & (1 << byte))
              .flatMap((byte) => starts([...tokens, byte]));
      const long = expected.filter((text) => text.length >= LONGEST).map((text) => text.slice(0, LONGEST));
      expect(starts([])).toEqual([...new Set(long)]);
      withManyTexts += Number(whole.length > 3);
    }),
    { numRuns: Number(process.env.GRAMMAR_RUNS ?? 150) },
  );
  expect(withManyTexts).toBeGreaterThan(30);
});

test('a pattern with lookaheads and bounds on its length allows exactly what JavaScript matches, with no dead end', async () => {
  const piece = fc.constantFrom(
    'a',
    'b',
    '[ab]',
    '(ab|b)',
    'a*',
    '(ab)+',
    '(aab|b){1,2}',
    'b?',
    '[ab]{2,3}',
    '(a|bb)*',
  );
  const part = fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join(''));
  const ahead = fc.oneof(
    fc.constant(''),
    fc.tuple(fc.constantFrom('=', '!'), part).map(([sign, of]) => `(?${sign}${of}$)`),
  );
  const all = [''];
  for (const text of all) if (text.length < 7) all.push(`${text}a`, `${text}b`);
  let compiled = 0;
  await fc.assert(
    fc.asyncProperty(ahead, part, fc.nat(5), fc.nat(2), async (look, body, minLength, more) => {
      const schema = { type: 'string', pattern: `^${look}${body}$`, minLength, maxLength: minLength + more };
      const expected = all.filter((text) => validator(schema)(text)).map(spaced);
      using grammar = await compileUnless({ schema }, /no text at all/);
      expect(grammar ? enumerate(grammar).texts : []).toEqual(expected.sort());
      compiled += Number(grammar !== undefined);
    }),
    { numRuns: Number(process.env.GRAMMAR_RUNS ?? 200) },
  );
  expect(compiled).toBeGreaterThan(50);
});

const SCALARS = [null, true, false, -2, -0.5, 0, 1, 1.5, 2, 3, 4, '', 'a', 'b', 'ab', 'ba', 'abc'];
const FEW = [null, 1, 2, 'a'];
const CONTAINERS = [
  ...[[], {}, [[]], [{}], { a: {} }, { a: [1] }],
  ...FEW.flatMap((x) => [[x], { a: x }, { b: x }, { c: x }]),
  ...FEW.flatMap((x) => FEW.flatMap((y) => [[x, y], { a: x, b: y }, { b: x, c: y }])),
];

const { schema } = fc.letrec<{ schema: object | boolean }>((tie) => {
  const inner = tie('schema');
  const list = fc.array(inner, { minLength: 1, maxLength: 3 });
  const name = fc.constantFrom('a', 'b', 'c');
  const types = fc.constantFrom('null', 'boolean', 'integer', 'number', 'string', 'array', 'object');
  const one = (keys: string[], value: fc.Arbitrary<unknown>) =>
    fc.tuple(fc.constantFrom(...keys), value).map(([key, each]) => ({ [key]: each }));
  const leaves = [
    one(['type'], fc.oneof(types, fc.uniqueArray(types, { minLength: 1, maxLength: 3 }))),
    one(['const'], fc.constantFrom(...SCALARS, [], { a: 1 })),
    one(['enum'], fc.subarray([...SCALARS, [1]], { minLength: 1 })),
    one(['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'], fc.constantFrom(-1, 0, 1.5, 2)),
    one(['multipleOf'], fc.constantFrom(0.5, 2, 3)),
    one(['minLength', 'maxLength', 'minItems', 'maxItems', 'minProperties', 'maxProperties'], fc.nat(2)),
    one(['pattern'], fc.constantFrom('^a', 'b$', '^[ab]*$')),
    one(['required'], fc.uniqueArray(name, { minLength: 1, maxLength: 2 })),
    one(['dependencies'], fc.constantFrom({ a: ['b'] }, { b: ['c', 'a'] })),
    fc.constant({ items: { enum: FEW }, uniqueItems: true }),
  ];
  const branches = [
    one(['allOf', 'anyOf', 'oneOf', 'oneOf', 'items'], list),
    one(['not', 'not', 'items', 'additionalProperties', 'propertyNames'], inner),
    one(
      ['properties', 'properties', 'patternProperties', 'dependencies'],
      fc.dictionary(name, inner, { noNullPrototype: true }),
    ),
    fc.record({ if: inner, then: inner, else: inner }, { noNullPrototype: true }),
  ];
  const merged = (keywords: fc.Arbitrary<object>[]) =>
    fc.array(fc.oneof(...keywords), { minLength: 1, maxLength: 3 }).map((parts) => Object.assign({}, ...parts));
  return {
    schema: fc.oneof(
      { maxDepth: 3, depthSize: 'max' },
      { arbitrary: merged(leaves), weight: 6 },
      { arbitrary: merged([...leaves, ...branches, ...branches, ...branches]), weight: 10 },
      fc.boolean(),
    ),
  };
});

test('random schemas allow nothing that Ajv rejects, and every scalar that it accepts', async () => {
  const counts = { compiled: 0, walks: 0, unfinished: 0, allowed: 0 };
  await fc.assert(
    fc.asyncProperty(schema, async (inner) => {
      // With its types stated, a schema is not narrowed to those that its keywords hint at.
      const schema = {
        $schema: DRAFT_7,
        type: ['null', 'boolean', 'number', 'string', 'array', 'object'],
        allOf: [inner],
      };
      const isValid = validator(schema);
      using grammar = await compileUnless({ schema }, /no text at all|cannot be enforced/);
      if (!grammar) return;
      expect(SCALARS.filter((value) => grammar.accepts(spaced(value)))).toEqual(
        SCALARS.filter((value) => isValid(value)),
      );
      const allowed = CONTAINERS.filter((value) => grammar.accepts(spaced(value)));
      expect(allowed.filter((value) => !isValid(value))).toEqual([]);
      for (let seed = 0; seed < 6; seed++) {
        const tokens = walk(bytes, grammar, seed, inner);
        const text = tokens && String(Buffer.from(tokens));
        if (text !== undefined) expect(isValid(JSON.parse(text)), text).toBe(true);
        counts[text === undefined ? 'unfinished' : 'walks']++;
      }
      counts.compiled++;
      counts.allowed += allowed.length;
    }),
    { numRuns: Number(process.env.GRAMMAR_RUNS ?? 300) },
  );
  expect(counts.compiled).toBeGreaterThan(200);
  expect(counts.allowed).toBeGreaterThan(5000);
  expect(counts.unfinished).toBeLessThan(counts.walks / 100);
});
