import { cpu } from '@tokenstep/backend-cpu';
import { generate, generateMany, type DecodeOptions, type GenerateOptions, type Model } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import { createSampler, type SamplerState } from '@tokenstep/sampler';
import { scriptedBackend } from '@tokenstep/core/testing';
import { chainDrafters, lookupDrafter, modelDrafter } from '@tokenstep/speculative';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { expectError } from '../../../test/support/errors';
import { needsRealModels } from '../../../test/support/real';
import { piecesGguf } from '../../../test/support/sentence-piece';
import { GPT2, SMOLLM2 } from '../../../test/support/sources';
import { seededRandom } from '../../core/src/testing/random';
import { compileGrammar, compileReplyGrammar, grammarUsage, type Constraint, type GrammarSource } from '../src';
import { object, spaced } from './schemas';
import { accepts, allowed, bytes, tokensOf, walk } from './walk';

const schema = object({
  description: { type: 'string', maxLength: 12 },
  measurements: { type: 'array', items: { enum: ['short', 'shorter', 'long'] }, minItems: 3, maxItems: 9 },
});

const request = ({ processor }: Constraint, seed = 1): GenerateOptions<SamplerState> => ({
  prompt: 'Go',
  maxTokens: 200,
  sampler: createSampler({ seed, processors: [processor] }),
});

test('a mask depends on the history alone, in whatever order histories come', async () => {
  using shared = await compileGrammar(bytes, { schema });
  const texts = Array.from({ length: 70 }, (_, seed) => walk(bytes, shared, seed)).filter((text) => text !== undefined);
  expect(texts.length).toBeGreaterThan(64);
  const random = seededRandom(1);
  for (let turn = 0; turn < 100; turn++) {
    const text = texts[random(texts.length)];
    const history = text.slice(0, random(text.length + 1));
    using fresh = await compileGrammar(bytes, { schema });
    expect(allowed(bytes, shared, history)).toEqual(allowed(bytes, fresh, history));
  }
  expect((await grammarUsage(bytes)).matchers).toBeLessThanOrEqual(64);
});

const XML = { format: { toolFormat: 'qwen-xml', thinking: 'none' }, toolChoice: 'required' } as const;
const parameters = object({ a: { type: 'string' }, b: { maxLength: 4 } });

test.each<[string, (model: Model) => Promise<Constraint>]>([
  [
    '["é then", "ab"]',
    (model) => compileGrammar(model, { schema: { prefixItems: [{ minLength: 2 }, { maxLength: 3 }] } }),
  ],
  ['a then@the', (model) => compileGrammar(model, { regex: '.+@.{1,4}' })],
  [
    '<tool_call>\n<function=f>\n<parameter=a>\na\nb\n</parameter>\n<parameter=b>\nabc\n',
    (model) => compileReplyGrammar(model, { ...XML, tools: [{ name: 'f', parameters }] }),
  ],
])('along %j, a token is allowed exactly when its bytes are', async (text, compile) => {
  const pieces = ['the', ' then', 'e"', 'he", "', '"a', 'é', 'éa', 'n@t', '\nth', 'c\n</', 'a\\n'].map((piece) =>
    Buffer.from(piece),
  );
  const tokenBytes = (token: number, options?: DecodeOptions) =>
    pieces[token - 257] ?? bytes.tokenizer.tokenBytes(token, options);
  const info = { ...bytes.info, vocabSize: 257 + pieces.length };
  const model: Model = { ...bytes, tokenizer: { ...bytes.tokenizer, tokenBytes }, info };
  using grammar = await compile(model);
  const spelled = [...Buffer.from(text)];
  for (const history of spelled.map((_, length) => spelled.slice(0, length))) {
    const fits = (piece: Buffer) =>
      piece.every((byte, at) => allowed(model, grammar, [...history, ...piece.subarray(0, at)]).includes(byte));
    const mask = allowed(model, grammar, history).filter((token) => token > 256);
    expect(mask.map((token) => String(pieces[token - 257]))).toEqual(pieces.filter(fits).map(String));
  }
});

test('drafters, forks, other generations, rollback and resuming change no token', async () => {
  using grammar = await compileGrammar(bytes, { schema });
  const alone = [];
  for (let seed = 0; seed < 6; seed++) alone.push(await generate(bytes, request(grammar, seed)));
  const drafters = [grammar.drafter, modelDrafter(bytes), chainDrafters(grammar.drafter, lookupDrafter())];
  const drafted = await Promise.all(
    alone.map((_, seed) => generate(bytes, { ...request(grammar, seed), drafter: drafters[seed % 3], draftLength: 8 })),
  );
  expect(drafted.map(({ tokens }) => tokens)).toEqual(alone.map(({ tokens }) => tokens));
  expect(drafted.map(({ speculation }) => speculation?.error)).toEqual(Array(6).fill(undefined));

  const [first, ...forks] = await generateMany(bytes, { ...request(grammar, 0), n: 4 });
  expect(first.tokens).toEqual(alone[0].tokens);
  const resumed = await generate(bytes, { ...request(grammar, 0), resume: first.tokens.slice(0, 30) });
  expect(resumed.tokens).toEqual(first.tokens);
  const guarded = await generate(bytes, { ...request(grammar, 0), bannedPhrases: ['shorte'] });
  expect([first.text, guarded.text].map((text) => text.includes('shorter'))).toEqual([true, false]);
  for (const { text } of [...forks, guarded]) expect(await grammar.parse(text)).toHaveProperty('measurements');
});

test('the drafter guesses all that is forced, and no space that SentencePiece would add', async () => {
  using grammar = await compileGrammar(bytes, { schema });
  const { speculation } = await generate(bytes, { ...request(grammar), drafter: grammar.drafter, draftLength: 32 });
  expect(speculation?.accepted).toBe(speculation?.drafted);
  expect(speculation?.accepted).toBeGreaterThan(35);

  await using model = await cpu({ threads: 1 }).load(await piecesGguf());
  using spelled = await compileGrammar(model, { schema });
  const draft = await spelled.drafter.draft(
    { history: [1], unchanged: 0, maxTokens: 32, context: { promptLength: 1 } },
    undefined,
  );
  expect(model.tokenizer.decode(draft)).toBe('{"description": "');
});

test('a stop token comes only when the text is whole', async () => {
  using grammar = await compileGrammar(bytes, { regex: '[ab]{3}' });
  const { text, stoppedBy } = await generate(bytes, { ...request(grammar), ignoreEos: true, stopTokens: [97] });
  expect([text, stoppedBy]).toEqual(['bbb', 97]);
});

test('misuse is a typed error, and leaves the grammar working', async () => {
  const grammar = await compileGrammar(bytes, { regex: 'a{40}' });
  const fails = (options: GenerateOptions<SamplerState>, message: string) =>
    expectError(generate(bytes, { ...request(grammar), ...options }), 'INVALID_ARGUMENT', message);
  await fails({ resume: [97, 98] }, 'token 1 after the prompt');
  await fails({ ignoreEos: true }, 'ignoreEos');
  await fails({ window: { size: 16 } }, 'window');
  await fails({ hooks: [{ beforePrompt: () => ({ inject: 'a' }) }] }, 'inject');
  await expectError(() => grammar.processor(new Float32Array(257), []), 'INVALID_ARGUMENT', 'promptLength');
  expect((await generate(bytes, request(grammar))).text).toBe('a'.repeat(40));
  grammar.dispose();
  grammar.dispose();
  await expectError(generate(bytes, request(grammar)), 'DISPOSED');
});

test('the cache is bounded, and a grammar in use outlasts its entry', async () => {
  const model = await scriptedBackend().load('any');
  using kept = await compileGrammar(model, { choices: ['kept'] });
  async function churn(from: number, to: number) {
    for (let index = from; index < to; index++) {
      const text = `${index}`.padEnd(2000, 'x');
      using grammar = await compileGrammar(model, { choices: [text] });
      await grammar.parse(text);
    }
    return grammarUsage(model);
  }
  const full = await churn(0, 40);
  expect(full).toMatchObject({ cached: 32, matchers: 0 });
  expect(await churn(40, 75)).toEqual(full);
  // Compiled afresh, it would not yet have read its text, and would hold less.
  (await compileGrammar(model, { choices: ['74'.padEnd(2000, 'x')] })).dispose();
  expect(await grammarUsage(model)).toEqual(full);
  expect(accepts(kept, 'kept')).toBe(true);
});

test('a grammar that outgrows its memory starts afresh, and no mask changes', async () => {
  const model = await scriptedBackend().load('any');
  const grammar = await compileGrammar(model, {
    schema: { items: { type: 'string', maxLength: 60_000 }, maxItems: 1 },
  });
  const text = [...Buffer.from(`["${'a'.repeat(60_000)}`)];
  const early = allowed(model, grammar, text.slice(0, 5));
  const sizes: number[] = [];
  for (let length = 0; length < text.length; length += 2000) {
    grammar.mask(text.slice(0, length));
    sizes.push((await grammarUsage(model)).bytes);
  }
  expect(sizes.some((size, index) => size < sizes[index - 1])).toBe(true);
  expect(Math.max(...sizes)).toBeLessThan(65 << 20);
  expect(allowed(model, grammar, text)).toEqual([0x22]);
  expect(allowed(model, grammar, text.slice(0, 5))).toEqual(early);
  grammar.dispose();
  expect((await grammarUsage(model)).bytes).toBeLessThan(4 << 20);
});

test('a loop can ask what is whole, what is forced and what may come next', async () => {
  using grammar = await compileGrammar(bytes, { regex: 'yes(, sir)?|né' });
  const tokens = (text: string) => [...Buffer.from(text)];
  const texts = ['', 'ye', 'yes', 'yes,', 'yes, sir', 'né'];
  expect(texts.filter((text) => grammar.isComplete(tokens(text)))).toEqual(['yes', 'yes, sir', 'né']);
  expect([...texts, 'no', 'né\ud800'].filter((text) => grammar.accepts(text))).toEqual(['yes', 'yes, sir', 'né']);
  const forced = (text: string) => bytes.tokenizer.decode(grammar.forcedTokens(tokens(text)));
  expect(['', 'y', 'yes', 'yes,', 'n'].map(forced)).toEqual(['', 'es', '', ' sir', 'é']);
  expect(grammar.isComplete(tokens('né').slice(0, -1))).toBe(false);

  const mask = grammar.mask([]);
  expect(tokensOf(mask)).toEqual(tokens('ny'));
  expect(grammar.mask(tokens('yes'), mask)).toBe(mask);
  expect(tokensOf(mask)).toEqual([0x2c, 256]);
  await expectError(() => grammar.mask([], new Uint32Array(1)), 'INVALID_ARGUMENT', 'length 9');
  await expectError(() => grammar.isComplete('yes' as never), 'INVALID_ARGUMENT', 'array of tokens');
  for (const stray of [256, 9999, -1, 0.5])
    await expectError(() => grammar.mask([stray]), 'INVALID_ARGUMENT', 'token 0');
});

test('a character that only a stop token spells is a typed error', async () => {
  using grammar = await compileGrammar(bytes, { choices: ['ab'] });
  await expectError(generate(bytes, { ...request(grammar), stopTokens: [98] }), 'INVALID_GRAMMAR', 'no token spells');
});

test('compiling a large grammar lets the event loop run', async () => {
  const properties = Object.fromEntries(
    Array.from({ length: 20_000 }, (_, n) => [`p${n}`, { type: 'integer', minimum: n }]),
  );
  let turns = 0;
  const timer = setInterval(() => turns++);
  (await compileGrammar(bytes, { schema: { properties } })).dispose();
  clearInterval(timer);
  expect(turns).toBeGreaterThan(1);
});

describe('on a real model', () => {
  needsRealModels();

  test('a Zod schema gives its value, and masks in a counted string are exact', async () => {
    await using model = await cpu().load(SMOLLM2, { quantize: 'q8_0' });
    const { tokenizer, info } = model;
    using grammar = await compileGrammar(model, { schema: z.object({ capital_city: z.string().max(12) }) });
    const { text, speculation } = await generate(model, {
      messages: [{ role: 'user', content: 'What is the capital of France? Answer in JSON.' }],
      sampler: createSampler({ temperature: 0, processors: [grammar.processor] }),
      drafter: grammar.drafter,
      draftLength: 8,
    });
    expect(await grammar.parse(text)).toEqual({ capital_city: 'Paris' });
    expect(speculation?.accepted).toBeGreaterThan(2);

    // Of the tokens of whole characters with no escape, five more characters fit, and then the end.
    const fitting = /^[^"\\\p{Cc}]{0,5}("\}?)?$/u;
    const mask = new Set(allowed(model, grammar, tokenizer.encode('{"capital_city": "Paris, ', { bos: false })));
    const wrong = Array.from({ length: info.vocabSize }, (_, token) =>
      tokenizer.decode([token], { skipSpecial: true }),
    ).filter(
      (piece, token) => !/[\\\ufffd\x7f-\x9f]/.test(piece) && mask.has(token) !== (piece !== '' && fitting.test(piece)),
    );
    expect(wrong).toEqual([]);
  });

  test.each([SMOLLM2, GPT2])(
    'forced tokens are those that the tokenizer of %s gives the whole text',
    async (source) => {
      const model = (await openModel(source)) as unknown as Model;
      const words = [
        'vegetarian',
        'vegetable',
        'add_item',
        'add_items',
        'international',
        'internal use',
        'éclair',
        'é',
      ];
      const schema = object({
        first_name: { type: 'string' },
        'diet type': { enum: words },
        ages: { items: { type: 'integer' } },
      });
      using grammar = await compileGrammar(model, { schema });
      let count = 0;
      for (const [index, word] of words.entries()) {
        const value = {
          first_name: ['Ann', '', '.', '$5'][index % 4],
          'diet type': word,
          ages: [-3, 41].slice(index % 3),
        };
        const tokens = model.tokenizer.encode(spaced(value), { bos: false });
        for (let length = 0; length < tokens.length; length++) {
          const forced = grammar.forcedTokens(tokens.slice(0, length));
          expect(forced).toEqual(tokens.slice(length, length + forced.length));
          count += forced.length;
        }
      }
      expect(count).toBeGreaterThan(200);
    },
  );

  test('a mask has exactly the tokens whose bytes the grammar allows one by one', async () => {
    const model = (await openModel(SMOLLM2)) as unknown as Model;
    const spellings = Array.from({ length: model.info.vocabSize }, (_, token) =>
      model.tokenizer.tokenBytes(token, { skipSpecial: true }),
    );
    const cases: [GrammarSource, string][] = [
      [{ schema: { items: { type: 'string' } } }, '["a'],
      [{ schema: { minLength: 4, maxLength: 30 } }, '"a'],
      [{ schema: { anyOf: [{ maxLength: 3 }, { const: 'a longer one' }] } }, '"a'],
      [{ schema: { items: { type: 'string' }, uniqueItems: true } }, '["a.", "a'],
      [{ schema: { format: 'email', maxLength: 12 } }, '"ann'],
      [{ regex: '(\\S+\\s+){0,2}\\S+' }, 'one two'],
      [{ regex: '.{0,3}|(..)*!' }, ''],
      [{ gbnf: 'root ::= "(" root* ")" | [^()]' }, '(('],
    ];
    for (const [source, text] of cases) {
      using grammar = await compileGrammar(model, source);
      using byBytes = await compileGrammar(bytes, source);
      const start = [...Buffer.from(text)];
      const fits = (spelling: Uint8Array) => {
        try {
          byBytes.isComplete([...start, ...spelling]);
          return spelling.length > 0;
        } catch {
          return false;
        }
      };
      const mask = tokensOf(grammar.mask(model.tokenizer.encode(text, { bos: false })));
      const expected = [...spellings.keys()].filter((token) => fits(spellings[token]));
      expect(mask.filter((token) => !model.info.stopTokens.includes(token))).toEqual(expected);
    }
  });
});
