import fc from 'fast-check';
import { expect, expectTypeOf, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { compileGrammar, type GrammarSource } from '../src';
import { acceptedOf, bytes, samples } from './walk';

const { regex } = fc.letrec<{ regex: string }>((tie) => ({
  regex: fc.oneof(
    { maxDepth: 4, depthSize: 'large' },
    fc.constantFrom('a', 'é', '😀', '.', '[^a]', '[a-é]', '\\d', '\\W', ''),
    fc.tuple(tie('regex'), tie('regex')).map(([left, right]) => left + right),
    fc.tuple(tie('regex'), tie('regex')).map(([left, right]) => `(${left}|${right})`),
    fc.tuple(tie('regex'), fc.constantFrom('*', '+?', '?', '{2}', '{1,3}')).map(([of, count]) => `(?:${of})${count}`),
  ),
}));
const text = fc.string({ unit: fc.constantFrom('a', 'é', '😀', '1', '\n'), maxLength: 4 });

test("random regular expressions agree with JavaScript's", async () => {
  const ahead = fc.constantFrom('', '(?!a)', '(?!.*1$)', '^');
  await fc.assert(
    fc.asyncProperty(ahead, regex, fc.array(text, { minLength: 20 }), async (start, body, texts) => {
      const source = `${start}${body}|x`;
      const expected = new RegExp(`^(?:${source})$`, 'u');
      expect(await acceptedOf({ regex: source }, texts)).toEqual(texts.filter((each) => expected.test(each)));
      for (const made of await samples({ regex: source }, 3)) expect(made).toMatch(expected);
    }),
    { numRuns: 60 },
  );
});

test('a range of characters holds at its edges, and at those of UTF-8', async () => {
  const edges = [0, 0x7f, 0x7ff, 0xfff, 0xd7fe, 0xffff, 0x3ffff, 0x10fffe];
  const char = fc.oneof(
    fc.constantFrom(...edges),
    fc.integer({ min: 1, max: 0xd000 }),
    fc.integer({ min: 0xe001, max: 0x10fffe }),
  );
  await fc.assert(
    fc.asyncProperty(char, char, fc.boolean(), async (a, b, isNegated) => {
      const [low, high] = [Math.min(a, b), Math.max(a, b)];
      const source = { regex: `[${isNegated ? '^' : ''}\\u{${low.toString(16)}}-\\u{${high.toString(16)}}]` };
      // Node 20's own RegExp is wrong about U+10FFFF in a negated class.
      const isIn = (each: string) =>
        isNegated !== (low <= Number(each.codePointAt(0)) && Number(each.codePointAt(0)) <= high);
      const near = [a, b, ...edges].flatMap((code) => [Math.max(0, code - 1), code, code + 1]);
      const texts = near.map((code) => String.fromCodePoint(code));
      expect(await acceptedOf(source, texts)).toEqual(texts.filter(isIn));
      expect((await samples(source, 8)).filter(isIn)).toHaveLength(8);
    }),
    { numRuns: 40 },
  );
});

test('choices are exact, and typed', async () => {
  const choices = ['yes', 'yes, "sir"', '', '\\é\n\0😀'] as const;
  expect(new Set(await samples({ choices }, 40))).toEqual(new Set(choices));
  using grammar = await compileGrammar(bytes, { choices });
  expectTypeOf(await grammar.parse('yes')).toEqualTypeOf<(typeof choices)[number]>();
  expect(await grammar.parse('')).toBe('');
  await expectError(grammar.parse('ye'), 'INVALID_OUTPUT');
});

test.each<[string, string[], string[]]>([
  [
    `# Sums
     root ::= sum "\\n"?
     sum  ::= sum [+-] term | term   # left recursion
     term ::= [0-9]+ |
       "(" sum ")"`,
    ['1', '(1+(22-3))+4\n'],
    ['', '(1', '1+', '1\n\n'],
  ],
  [
    'root ::= [ぁ-ん]{2,3} [^é\\]] "\\x41\\u00e9\\U0001F600" .',
    ['あんaAé😀\n'],
    ['あaAé😀.', 'あんéAé😀.', 'アんaAé😀.'],
  ],
  ['root ::= "<" a-b* ">"\na-b ::= [^<>] | root', ['<>', '<é<a>b>'], ['<<>', '<a']],
  ['root ::= "ab"{60} "c"{2,}', [`${'ab'.repeat(60)}ccc`], [`${'ab'.repeat(59)}cc`, `${'ab'.repeat(60)}c`]],
  ['root ::= "a" endless | "b"\nendless ::= "c" endless', ['b'], ['a', 'ac']],
])('GBNF: %s', async (gbnf, good, bad) => {
  expect(await acceptedOf({ gbnf }, [...good, ...bad])).toEqual(good);
  const made = await samples({ gbnf }, 5);
  expect(await acceptedOf({ gbnf }, made)).toEqual(made);
});

test.each<[GrammarSource, string]>([
  [{ gbnf: 'root ::= other' }, 'no rule other'],
  [{ gbnf: '' }, 'no rule root'],
  [{ gbnf: 'root ::= "a"\nb ::= ("c"' }, 'Line 2'],
  [{ gbnf: 'root ::= "a' }, 'closing mark'],
  [{ gbnf: 'root ::= [z-a]' }, 'low to high'],
  [{ gbnf: 'root ::= root' }, 'no text'],
  [{ gbnf: `root ::= ${'('.repeat(9999)}` }, 'nesting'],
  [{ regex: '(' }, 'not a regular expression'],
  [{ regex: '(?<=a)b' }, '(?<=a)'],
  [{ regex: 'a?'.repeat(30_000) }, 'characters'],
  [{ regex: '(?![ab]*a[ab]{30}$)[ab]*a[ab]{30}' }, 'steps'],
  [{ choices: [] }, 'no text'],
])('bad grammar %# is a typed error', async (source, message) => {
  await expectError(compileGrammar(bytes, source), 'INVALID_GRAMMAR', message);
});

test('a source has exactly one kind, of the right type', async () => {
  for (const source of [{}, { regex: 'a', gbnf: 'b' }, { regex: /a/ }, { choices: [1] }, null]) {
    await expectError(compileGrammar(bytes, source as GrammarSource), 'INVALID_ARGUMENT');
  }
});

test.each<[GrammarSource, string, string]>([
  [{ schema: { enum: ['add_item', 'edit_item', 'edit_view'] } }, '"edit_view"', '"add_view"'],
  [{ schema: { enum: ['vegetarian', 'vegan'] } }, '"vegan"', '"vegetarietarian"'],
  [{ schema: { enum: [321, 332, 331] } }, '332', '322'],
  [{ choices: ['axc', 'bxc', 'bxd'] }, 'bxd', 'axd'],
  [{ gbnf: 'root ::= "axc" | "bxc" | "bxd"' }, 'bxd', 'axd'],
])('alternatives that share letters are not mixed: %j', async (source, listed, mixed) => {
  expect(await acceptedOf(source, [listed, mixed])).toEqual([listed]);
});

test.each<[GrammarSource, string, string]>([
  [
    { gbnf: 'root ::= root " "* [+-] " "* root | "(" root ")" | "-" root | [0-9]+' },
    '1 + (2 - -3) - '.repeat(100),
    '4',
  ],
  [{ gbnf: 'root ::= a ("a" | root) | ""\na ::= "ab" | root root' }, 'aab'.repeat(8), ''],
  [{ gbnf: 'root ::= "(" root* ")" | "(" root* "]"' }, '('.repeat(2000), ')]'.repeat(1000)],
  [{ regex: '(\\w+\\s?){1,900}' }, 'the quick '.repeat(300), ''],
  [{ regex: '((a{0,99}b?){0,99}c?){0,99}' }, 'aaab'.repeat(200), ''],
  [{ regex: '[ab]*a[ab]{30}' }, 'abb'.repeat(100), `a${'b'.repeat(30)}`],
])('an ambiguous grammar follows a long text: %j', async (source, start, end) => {
  using grammar = await compileGrammar(bytes, source);
  const tokens = [...Buffer.from(start + end)];
  expect(grammar.isComplete(tokens)).toBe(true);
  expect(grammar.accepts(start + end)).toBe(true);
  expect(grammar.accepts(`${start}${end}!`)).toBe(false);
});

test('a long literal in a group is followed to its end', async () => {
  const literal = 'ab'.repeat(4000);
  using grammar = await compileGrammar(bytes, { regex: `(${literal})c` });
  expect([`${literal}c`, literal].map((each) => grammar.accepts(each))).toEqual([true, false]);
});
