import { generate, type Model } from '@tokenstep/core';
import { expect } from 'vitest';
import { allLogits, distance } from './logits';
import { readFixture } from './sources';

/** Checks a model's logits and its greedy tokens against those in a fixture. */
export async function expectReference(model: Model, expectedFile: string, worstAllowed: number) {
  const { tokens, rows, rowStep, greedy } = readFixture(expectedFile);
  const { meanKl, worst } = distance(await allLogits(model, tokens), rows, rowStep);
  expect(meanKl).toBeLessThan(1e-5);
  expect(worst).toBeLessThan(worstAllowed);
  expect(
    (await generate(model, { prompt: tokens.slice(0, 8), maxTokens: greedy.length, ignoreEos: true })).tokens,
  ).toEqual(greedy);
}
