import { choose, logSoftmax, score, softmax } from '@tokenstep/core';
import type { Chunk } from '@tokenstep/core/authoring';
import { scriptedBackend, STOP_TOKEN } from '@tokenstep/core/testing';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits, logProbabilities } from '../../../test/support/logits';
import { wordModel, wordToken } from '../../../test/support/word-model';

describe('logSoftmax and softmax', () => {
  test('have the bits of a logprob, and are near to arithmetic in float64', async () => {
    const model = await scriptedBackend().load('any');
    const tokens = model.tokenizer.encode('Some text');
    const rows = await allLogits(model, tokens);
    for (const [index, { token, logprob }] of (await score(model, tokens)).logprobs.entries()) {
      expect(logSoftmax(rows[index])[token]).toBe(logprob);
      const expected = logProbabilities(rows[index]);
      const errors = softmax(rows[index]).map((probability, at) => Math.abs(Math.log(probability) - expected[at]));
      expect(Math.max(...errors)).toBeLessThan(1e-6);
    }
  });

  test('keep masks, do not overflow, and refuse a row that has no distribution', async () => {
    expect([...softmax(Float32Array.of(1000, -Infinity, 1000))]).toEqual([expect.closeTo(0.5), 0, expect.closeTo(0.5)]);
    expect([...logSoftmax(Float32Array.of(-Infinity, 3))]).toEqual([-Infinity, 0]);
    for (const row of [[1, NaN], [1, Infinity], [-Infinity]]) {
      await expectError(() => softmax(Float32Array.from(row)), 'INVALID_LOGITS');
    }
    await expectError(() => logSoftmax(new Float32Array()), 'EMPTY_INPUT');
    await expectError(() => logSoftmax([1] as never), 'INVALID_ARGUMENT', 'Float32Array');
  });
});

describe('choose, and score with a context', () => {
  test.each(['attention', 'recurrent'] as const)('give the end of the whole score, bit for bit: %s', async (memory) => {
    const model = await scriptedBackend({ memory }).load('any');
    const anyTokens = fc.array(fc.nat(255), { minLength: 1, maxLength: 40, size: 'max' });
    const property = fc.asyncProperty(
      anyTokens,
      fc.array(anyTokens, { minLength: 1, maxLength: 3 }),
      async (context, all) => {
        const { best, scores } = await choose(model, context, all, { logprobs: 2 });
        for (const [index, tokens] of all.entries()) {
          const whole = await score(model, [...context, ...tokens], { logprobs: 2 });
          const { probability, ...rest } = scores[index];
          expect(rest).toMatchObject({ tokens, logprobs: whole.logprobs.slice(-tokens.length) });
          expect(rest).toEqual(await score(model, tokens, { context, logprobs: 2 }));
          expect(probability / scores[best].probability).toBeCloseTo(Math.exp(rest.logprob - scores[best].logprob), 9);
          expect(rest.logprob).toBeLessThanOrEqual(scores[best].logprob);
        }
        expect(scores.reduce((sum, { probability }) => sum + probability, 0)).toBeCloseTo(1, 9);
      },
    );
    await fc.assert(property, { numRuns: 20 });
    expect(model.cacheUsage()).toMatchObject({ pages: 0, states: 0 });
  });

  test('the context is evaluated once, and the continuations in one batch', async () => {
    const batches: number[][] = [];
    const model = await scriptedBackend({
      onBatch: (batch) => void batches.push(batch.map(({ tokens }) => tokens.length)),
    }).load('any');
    await choose(model, 'A context', ['one', '2', 'three'], { sharePrefix: false });
    expect(batches).toEqual([[9], [2, 4]]);
  });

  test('any number of continuations keep their order, and the first of equals is the best', async () => {
    const model = await scriptedBackend({ script: () => Array(257).fill(0) }).load('any');
    const continuations = Array.from({ length: 70 }, (_, index) => [index, 1]);
    const { best, scores } = await choose(model, [0], continuations);
    expect([best, scores.map(({ tokens }) => tokens)]).toEqual([0, continuations]);
  });

  test('a token that spans the seam is scored, and from the same place for all', async () => {
    const model = await wordModel();
    const scored = async (context: string | number[], continuations: string[]) =>
      (await choose(model, context, continuations)).scores.map(({ tokens }) => tokens);
    expect(await scored('x ', ['a', 'x'])).toEqual([[wordToken(' a')], [32, 120]]);
    expect(await scored('xa', ['x'])).toEqual([[120]]);
    expect(await scored('xa', ['x', 'b'])).toEqual([[97, 120], [wordToken('ab')]]);
    expect(await scored([120, 97], ['x', 'b'])).toEqual([[120], [98]]);
  });

  test("an empty context is the model's BOS, or else its EOS", async () => {
    const model = await wordModel();
    await expectError(score(model, 'x', { context: '' }), 'EMPTY_INPUT', 'no BOS or EOS');
    for (const specialTokens of [{ eos: STOP_TOKEN }, { bos: STOP_TOKEN, eos: 0 }]) {
      const withRoles = { ...model, tokenizer: { ...model.tokenizer, specialTokens } };
      const { logprobs } = await score(withRoles, 'x', { context: '' });
      expect(logprobs).toEqual((await score(model, [STOP_TOKEN, 120])).logprobs);
    }
  });

  test('bad input is refused, and a failure frees every fork', async () => {
    const onBatch = (batch: readonly Chunk[]) =>
      batch.some(({ tokens }) => tokens[0] === 100) ? Promise.reject(new Error('no')) : undefined;
    const model = await scriptedBackend({ contextLength: 8, onBatch }).load('any');
    await expectError(choose(model, 'a', []), 'EMPTY_INPUT');
    await expectError(choose(model, 'a ', ['b', '']), 'EMPTY_INPUT', 'Continuation 1');
    await expectError(choose(model, 'a', 'bc' as never), 'INVALID_ARGUMENT', 'continuations');
    await expectError(choose(model, 'a', [[999]]), 'INVALID_TOKEN');
    await expectError(choose(model, 'abcd', ['e', 'efghi']), 'CONTEXT_OVERFLOW', /9 tokens.* 8/);
    await expectError(choose(model, 'a', ['b'], { logprobs: -1 }), 'INVALID_ARGUMENT', 'logprobs');
    await expectError(choose(model, 'a', ['b'], { context: 'c' } as never), 'INVALID_ARGUMENT', 'no option context');
    await expect(choose(model, 'a', ['b'], { signal: AbortSignal.abort('why') })).rejects.toBe('why');
    await expect(choose(model, 'abcde', ['bc', 'de'])).rejects.toThrow();
    expect(model.cacheUsage().pages).toBe(0);
  });
});
