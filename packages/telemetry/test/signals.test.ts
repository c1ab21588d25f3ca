import { cpu } from '@tokenstep/backend-cpu';
import { generate, type Model, type SignalOptions } from '@tokenstep/core';
import type { Chunk } from '@tokenstep/core/authoring';
import { scriptedBackend } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { readSignals } from '@tokenstep/telemetry';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits, logProbabilities } from '../../../test/support/logits';
import { needsRealModels } from '../../../test/support/real';
import { babble } from '../../../test/support/requests';
import { SMOLLM2 } from '../../../test/support/sources';

/** Checks a sampled text's signals against ones worked out in float64 from whole rows of logits. */
async function checkAgainstFloat64(model: Model, options: SignalOptions) {
  const { window = 16, highEntropy = 4 } = options;
  const prompt = model.tokenizer.encode('A list of odd words:');
  const sampler = createSampler({ temperature: 1.2, seed: 3 });
  const { tokens, signals } = await generate(model, {
    prompt,
    sampler,
    maxTokens: 40,
    ignoreEos: true,
    signals: options,
  });
  const rows = (await allLogits(model, [...prompt, ...tokens])).slice(prompt.length - 1, -1).map(logProbabilities);
  const entropies = rows.map((row) => row.reduce((sum, logprob) => sum - Math.exp(logprob) * logprob, 0));
  const tops = rows.map((row) =>
    Array.from(row, (logprob, token) => ({ token, logprob })).sort((a, b) => b.logprob - a.logprob),
  );
  const margins = tops.map(([first, second]) => first.logprob - second.logprob);
  const repeats = tokens.map((token, index) => token === tokens[index - 1]);
  const near = (value: number) => expect.closeTo(value, 5);
  const mean = (values: number[]) => values.reduce((sum, value) => sum + value) / values.length;

  const expected = tokens.map((token, index) => {
    const last = <T>(values: T[]) => values.slice(0, index + 1).slice(-window);
    return {
      token,
      entropy: near(entropies[index]),
      margin: near(margins[index]),
      isRepeat: repeats[index],
      top: tops[index].slice(0, 2).map((best) => ({ ...best, logprob: near(best.logprob) })),
      window: {
        tokens: Math.min(index + 1, window),
        meanEntropy: near(mean(last(entropies))),
        maxEntropy: near(Math.max(...last(entropies))),
        meanMargin: near(mean(last(margins))),
        minMargin: near(Math.min(...last(margins))),
        highEntropyTokens: last(entropies).filter((entropy) => entropy > highEntropy).length,
        repeats: last(repeats).filter(Boolean).length,
      },
    };
  });
  expect(signals).toEqual(expected);
  return { high: entropies.filter((entropy) => entropy > highEntropy).length, repeats: repeats.filter(Boolean).length };
}

test.each([1, 5, 16])('signals over a window of %i match a float64 reference', async (window) => {
  const { high, repeats } = await checkAgainstFloat64(await scriptedBackend({ script: babble }).load('any'), {
    window,
    highEntropy: 1.35,
  });
  expect([high > 4 && high < 36, repeats > 2]).toEqual([true, true]);
});

describe('on real weights', () => {
  needsRealModels();

  test("the backend's signals match a float64 reference", async () => {
    await using model = await cpu().load(SMOLLM2, { quantize: 'q8_0' });
    const { high } = await checkAgainstFloat64(model, {});
    expect(high > 0 && high < 40).toBe(true);
  });
});

test.each([undefined, createSampler({ topK: 5, seed: 1 })])('signals copy no row of logits', async (sampler) => {
  const chunks: Chunk[] = [];
  const model = await scriptedBackend({ onBatch: (batch) => void chunks.push(...batch) }).load('any');
  const { signals } = await generate(model, { prompt: 'ab', maxTokens: 4, sampler, signals: true });
  expect(signals).toHaveLength(4);
  expect(chunks.flatMap(({ outputs }) => outputs.map(({ logits }) => logits))).toEqual([false, false, false, false]);
});

test('the only possible token has no entropy and an infinite margin', async () => {
  const model = await scriptedBackend({ script: () => [5] }).load('any');
  const { signals } = await generate(model, { prompt: 'a', maxTokens: 1, signals: true });
  expect(signals).toMatchObject([{ entropy: 0, margin: Infinity, top: [{ logprob: 0 }, { logprob: -Infinity }] }]);
});

test('bad settings, and a step without the reductions, are refused by name', async () => {
  const model = await scriptedBackend().load('any');
  await expectError(generate(model, { prompt: 'a', signals: { window: 0 } }), 'INVALID_ARGUMENT', /^signals.window/);
  using sequence = model.createSequence();
  await sequence.step([1], { reductions: { entropy: true, logSumExp: true } });
  await expectError(() => readSignals(sequence, 0, 1), 'ROW_NOT_COMPUTED', /topK: 2/);
});
