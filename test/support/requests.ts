import type { GenerateOptions, GenerateResult } from '@tokenstep/core';
import type { Script } from '@tokenstep/core/testing';
import { createSampler, type SamplerOptions, type SamplerState } from '@tokenstep/sampler';
import fc from 'fast-check';
import { seededRandom } from '../../packages/core/src/testing/random';

export type Options = GenerateOptions<SamplerState>;

/** Babbles in a, b, c and the two bytes of é, and seldom stops. Each row depends on the whole history. */
export const babble: Script = (history) => {
  const random = seededRandom(history.reduce((hash, token) => Math.imul(hash, 31) + token, 7));
  const row = Array(257).fill(-30);
  for (const token of [97, 98, 99, 0xc3, 0xa9]) row[token] = random(3000) / 1000;
  row[256] = random(30) === 0 ? 3.5 : -2;
  return row;
};

const SAMPLERS: (SamplerOptions | undefined)[] = [
  undefined,
  { temperature: 0 },
  { temperature: 0.8, topK: 4, topP: 0.95 },
  { temperature: 1.2, minP: 0.05, repeatPenalty: 1.2, penalizePrompt: false, minTokens: 9 },
  { dry: { multiplier: 1 }, xtc: { probability: 0.5 }, typicalP: 0.95 },
  { mirostat: { tau: 1.5 }, frequencyPenalty: 0.1 },
];

const anySampler = fc.constantFrom(...SAMPLERS).map((options) => options && createSampler(options));

const phrase = fc.string({ unit: fc.constantFrom('a', 'b', 'c', 'é'), minLength: 2, maxLength: 4 });

/** Requests that mix every option that decides which tokens come. */
export const anyRequest: fc.Arbitrary<Options> = fc.record(
  {
    prompt: fc.string({ unit: fc.constantFrom('a', 'b', 'c'), minLength: 1, maxLength: 24, size: 'max' }),
    maxTokens: fc.nat(40),
    seed: fc.nat(),
    sampler: anySampler,
    stop: fc.array(phrase, { maxLength: 2 }),
    bannedPhrases: fc.array(phrase, { maxLength: 2 }),
    logprobs: fc.nat(3),
    ignoreEos: fc.boolean(),
    window: fc.record({ size: fc.integer({ min: 4, max: 20 }), keep: fc.nat(3) }),
  },
  { requiredKeys: ['prompt', 'maxTokens', 'seed', 'sampler'] },
);

/** What must not depend on how a generation was computed. */
export function outcome({ text, tokens, logprobs, finishReason, stoppedBy, usage }: GenerateResult) {
  return { text, tokens, logprobs, finishReason, stoppedBy, usage: { ...usage, reusedTokens: 0 } };
}

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}
