import { generate, greedyToken, type Drafter, type DraftRequest, type Model } from '@tokenstep/core';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import {
  acceptDraft,
  chainDrafters,
  createCorpus,
  createDecoder,
  lookupDrafter,
  modelDrafter,
  type Corpus,
} from '@tokenstep/speculative';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { babble, type Options } from '../../../test/support/requests';
import { oracle } from './drafters';

const load = (options?: ScriptedOptions) => scriptedBackend({ script: babble, ...options }).load('any');
const bytes = (text: string) => [...Buffer.from(text)];
const say = async (text: string, options: Options) =>
  generate(await load({ script: reply(text, '>') }), { prompt: '>', ...options });

/** Asks a drafter about one history after another, as a generation would. */
async function asker(drafter: Drafter) {
  const run = await drafter.start?.({ model: await load() });
  let last = '';
  return async (history: string, maxTokens = 4) => {
    let unchanged = 0;
    while (unchanged < last.length && last[unchanged] === history[unchanged]) unchanged++;
    last = history;
    return Buffer.from(
      Array.from(await drafter.draft({ history: bytes(history), unchanged, maxTokens, context: {} }, run)),
    ).toString();
  };
}

describe('lookupDrafter', () => {
  test('continues the longest match, then the newest, and goes round a repeat', async () => {
    const ask = await asker(lookupDrafter());
    expect(await ask('wxyz1234 xyz5678 wxyz')).toBe('1234');
    expect(await ask('xyz1234 xyz5678_xyz')).toBe('567');
    expect(await ask('ababababab', 5)).toBe('ababa');
    expect(await ask('nothing repeats')).toBe('');
  });

  test('gives the same after any edits as when it starts afresh', async () => {
    const edit = fc.tuple(fc.nat(6), fc.string({ unit: fc.constantFrom('a', 'b', 'c'), minLength: 1 }));
    const property = fc.asyncProperty(fc.array(edit), async (edits) => {
      const ask = await asker(lookupDrafter());
      let text = '';
      for (const [cut, added] of edits) {
        text = text.slice(0, Math.max(0, text.length - cut)) + added;
        expect(await ask(text)).toBe(await (await asker(lookupDrafter()))(text));
      }
    });
    await fc.assert(property);
  });

  test('reads no more of a long history than of a short one', async () => {
    const reads = async (length: number) => {
      const drafter = lookupDrafter();
      const run = await drafter.start?.({ model: await load() });
      const tokens = Array.from({ length }, (_, index) => index % 5);
      await drafter.draft({ history: tokens.slice(0, -1), unchanged: 0, maxTokens: 4, context: {} }, run);
      let count = 0;
      const history = new Proxy(tokens, { get: (target, key) => (count++, Reflect.get(target, key)) });
      await drafter.draft({ history, unchanged: length - 1, maxTokens: 4, context: {} }, run);
      return count;
    };
    expect(await reads(50_000)).toBe(await reads(5000));
  });

  test('draws on a prediction, and on a corpus that forgets its oldest', async () => {
    expect(await (await asker(lookupDrafter({ prediction: 'the quick fox' })))('so the qu')).toBe('ick ');
    const corpus = createCorpus({ maxTokens: 40 });
    const ask = await asker(lookupDrafter({ corpus }));
    for (const answer of ['hello there', 'other words']) corpus.add(bytes(answer));
    expect(await ask('lo the')).toBe('re');
    for (let more = 0; more < 4; more++) corpus.add(bytes('0123456789'));
    expect([await ask('lo the'), corpus.size <= 40]).toEqual(['', true]);
  });

  test("draws on a corpus of the caller's own, when its match is long enough and the longest", async () => {
    const matching = (length: number): Corpus => ({
      size: 0,
      add: () => undefined,
      find: () => ({ length, continuation: bytes('123456') }),
    });
    const guess = async (length: number, text: string) =>
      (await asker(lookupDrafter({ corpus: matching(length) })))(text);
    expect([await guess(1, 'abc'), await guess(2, 'abc'), await guess(3, 'abc')]).toEqual(['', '1', '123']);
    expect([await guess(2, 'abc ab'), await guess(3, 'abc ab')]).toEqual(['c', '123']);
    await expectError(() => lookupDrafter({ corpus: { size: 0 } as Corpus }), 'INVALID_ARGUMENT', 'find');
  });
});

describe('modelDrafter', () => {
  test("shares the sampler's noise and state, so a copy of the model is never wrong", async () => {
    for (const sampler of [createSampler({ temperature: 2 }), createSampler({ mirostat: { tau: 2 } })]) {
      const options = {
        prompt: 'a',
        maxTokens: 60,
        ignoreEos: true,
        sampler,
        drafter: modelDrafter(await load()),
        draftLength: 5,
      };
      expect((await generate(await load(), options)).speculation).toMatchObject({ accepted: 50, rejected: 0 });
    }
  });

  test('accepts a vocabulary that is only padded, and refuses another', async () => {
    const model = await load();
    const variant = (vocabSize: number, tokenBytes: (token: number) => Uint8Array): Model => ({
      ...model,
      info: { ...model.info, vocabSize },
      tokenizer: { ...model.tokenizer, tokenBytes },
    });
    const padded = variant(300, (token) => (token < 257 ? model.tokenizer.tokenBytes(token) : new Uint8Array()));
    expect(() => modelDrafter(padded).check?.(model)).not.toThrow();
    expect(() => modelDrafter(model).check?.(padded)).not.toThrow();
    const other = variant(257, (token) => model.tokenizer.tokenBytes(token === 97 ? 98 : token));
    await expectError(
      generate(model, { prompt: 'a', drafter: chainDrafters(modelDrafter(other)) }),
      'MODEL_MISMATCH',
      'token 97',
    );
    expect(model.cacheUsage().pages).toBe(0);
  });
});

test('in a chain, the first guess wins, and each hears what changed since it was last asked', async () => {
  const heard: number[] = [];
  const ask = await asker(
    chainDrafters(lookupDrafter(), { draft: ({ unchanged }: DraftRequest) => (heard.push(unchanged), [63]) }),
  );
  expect([await ask('abcd'), await ask('abab'), await ask('ababx')]).toEqual(['?', 'a', '?']);
  expect(heard).toEqual([0, 2]);
});

test('statistics count every drafted token, and say where each token came from', async () => {
  const { speculation, origins } = await say('abcdefghij', { drafter: oracle(bytes('abcdefghij'), 7), draftLength: 3 });
  expect(origins?.map((origin) => origin[0]).join('')).toBe('dddpddcddd');
  expect(speculation).toMatchObject({
    drafted: 9,
    accepted: 8,
    rejected: 1,
    byDepth: [3, 3, 2].map((accepted) => ({ drafted: 3, accepted })),
  });
  expect(speculation?.verifyMs).toBeGreaterThan(0);
});

test('a draft shorter than the minimum is dropped', async () => {
  expect(
    (await say('aaaa', { drafter: { draft: () => [97] }, draftLength: { min: 2, max: 4 } })).speculation?.drafted,
  ).toBe(0);
});

test.each<[string, Partial<Drafter>]>([
  ['outside the vocabulary', { draft: () => [999] }],
  ['in draft', { draft: () => Promise.reject(new Error('in draft')) }],
  ['in start', { start: () => Promise.reject(new Error('in start')) }],
])('a failure %s is reported once, and the generation goes on', async (message, parts) => {
  const [onDraftError, dispose] = [vi.fn(), vi.fn()];
  const result = await say('abcd', { drafter: { draft: () => [], dispose, ...parts }, draftLength: 2, onDraftError });
  expect([result.text, result.speculation?.error?.message]).toEqual(['abcd', expect.stringContaining(message)]);
  expect(onDraftError.mock.calls).toEqual([[result.speculation?.error]]);
  expect(dispose).toHaveBeenCalledTimes(parts.start ? 0 : 1);
});

test('an abort ends a generation whose drafter never answers', async () => {
  const controller = new AbortController();
  const drafter = { draft: () => new Promise<number[]>(() => controller.abort('why')) };
  await expect(say('abcd', { drafter, draftLength: 2, signal: controller.signal })).rejects.toBe('why');
});

test('sequences that speculate and sequences that do not share a batch', async () => {
  const batches: number[][] = [];
  const model = await load({ onBatch: (batch) => void batches.push(batch.map(({ tokens }) => tokens.length)) });
  const request = { prompt: 'a', maxTokens: 20, ignoreEos: true };
  await Promise.all([
    generate(model, request),
    generate(model, { ...request, drafter: { draft: () => [1, 1] }, draftLength: 2 }),
  ]);
  expect(batches.slice(1, 4)).toEqual(Array(3).fill([1, 3]));
});

test("a loop of one's own gets the same tokens from the decoder, or from the bare rule", async () => {
  const model = await load();
  const { tokens } = await generate(model, { prompt: 'ab', maxTokens: 30, ignoreEos: true });

  using decoder = createDecoder(model, model.createSequence(), {
    drafter: oracle(tokens, 4),
    draftLength: 5,
    stopTokens: [],
  });
  const decoded: number[] = [];
  while (decoded.length < 30) {
    for (const { token } of await decoder.step(decoded.length > 0 ? decoded.slice(-1) : bytes('ab'), {
      maxTokens: 30 - decoded.length,
    }))
      decoded.push(token);
  }
  expect(decoded).toEqual(tokens);

  const sequence = model.createSequence();
  const draft = [tokens[0], tokens[1], tokens[2] ^ 1, tokens[3]];
  await sequence.step([...bytes('ab'), ...draft], { logits: 'all' });
  expect([...acceptDraft(sequence, draft, (row) => greedyToken(sequence.logits(row)), 1)]).toEqual(tokens.slice(0, 3));
  expect(sequence.tokens).toEqual([...bytes('ab'), ...tokens.slice(0, 2)]);
});
