import { cpu } from '@tokenstep/backend-cpu';
import { generate, generateMany, type DecodeOptions, type GenerateOptions, type Model } from '@tokenstep/core';
import { createSampler, type SamplerState } from '@tokenstep/sampler';
import { scriptedBackend } from '@tokenstep/core/testing';
import { chainDrafters, lookupDrafter, modelDrafter } from '@tokenstep/speculative';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { expectError } from '../../../test/support/errors';
import { needsRealModels } from '../../../test/support/real';
import { piecesGguf } from '../../../test/support/sentence-piece';
import { SMOLLM2 } from '../../../test/support/sources';
import { seededRandom } from '../../core/src/testing/random';
import { compileGrammar, compileReplyGrammar, grammarUsage, type Constraint } from '../src';
import { Engine } from '../src/xgrammar/engine';
import { object } from './schemas';
import { accepts, allowed, bytes, walk } from './walk';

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
  const texts = Array.from({ length: 70 }, (_, seed) => walk(bytes, shared, seed) ?? []);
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

test('the cache is bounded, memory is freed, and a grammar in use outlasts its entry', async () => {
  const model = await scriptedBackend().load('any');
  using kept = await compileGrammar(model, { choices: ['kept'] });
  async function churn(from: number, to: number) {
    for (let index = 3 * from; index < 3 * to; index++) {
      const text = `${Math.floor(index / 3)}`.padEnd(2000, 'x');
      using grammar = await compileGrammar(model, { choices: [text] });
      await grammar.parse(text);
    }
    return grammarUsage(model);
  }
  // Either the grammars or the matchers of the second round would outgrow the memory, if they were not deleted.
  const full = await churn(0, 40);
  expect(full).toMatchObject({ cached: 32, matchers: 0 });
  expect(await churn(40, 75)).toEqual(full);
  expect(accepts(kept, 'kept')).toBe(true);

  const engine = await Engine.of(model);
  const compiles = vi.spyOn(engine['compiler'], 'CompileGrammar');
  for (const choice of ['a', 'b', 'a']) (await compileGrammar(model, { choices: [choice] })).dispose();
  expect(compiles).toHaveBeenCalledTimes(2);
});

test('a failure inside XGrammar is a typed error, prints nothing, and harms no other grammar', async () => {
  const printers = (['log', 'warn', 'error'] as const).map((name) => vi.spyOn(console, name));
  const model = await scriptedBackend().load('any');
  using earlier = await compileGrammar(model, { regex: 'a+' });
  const engine = await Engine.of(model);
  await expectError(() => engine.compile('root ::= missing'), 'INVALID_GRAMMAR', 'Rule "missing" is not defined');
  await expectError(() => allowed(model, earlier, [256]), 'INVALID_ARGUMENT');
  expect(await Engine.of(model)).not.toBe(engine);
  using later = await compileGrammar(model, { regex: 'b+' });
  expect([accepts(earlier, 'aa'), accepts(later, 'bb')]).toEqual([true, true]);
  for (const printer of printers) expect(printer).not.toHaveBeenCalled();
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
});
