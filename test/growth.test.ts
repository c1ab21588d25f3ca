// What a count can show of how costs grow. bench/growth.ts times the rest.
import { cpu } from '@tokenstep/backend-cpu';
import { generate, type Token } from '@tokenstep/core';
import { runAtOnce } from '@tokenstep/core/authoring';
import { scriptedBackend } from '@tokenstep/core/testing';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { lookupDrafter } from '@tokenstep/speculative';
import { expect, test } from 'vitest';
import { mergePieces } from '../packages/models/src/tokenizer/merge';
import { fixture } from './support/sources';

/** How many times `work` reads a token of a text that repeats, which is the worst case for those who seek repeats. */
async function countReads(length: number, work: (history: Token[]) => unknown) {
  let reads = 0;
  const tokens = Array.from({ length }, (_, index) => index % 5);
  const get = (target: Token[], key: string | symbol): unknown => {
    if (typeof key === 'string' && /^\d/.test(key)) reads++;
    return Reflect.get(target, key);
  };
  await work(new Proxy(tokens, { get }));
  return reads;
}

const sampleReads = (length: number, options: SamplerOptions) =>
  countReads(length, (history) => createSampler(options).sample(new Float32Array(16), history));

test('a sampler that looks at recent tokens reads no more of a longer history', async () => {
  const options = { topP: 0.9, repeatPenalty: 1.2, penaltyLastN: 64, dry: { multiplier: 1, lastN: 64 } };
  const short = await sampleReads(200, options);
  expect(short).toBeGreaterThan(0);
  expect(await sampleReads(2000, options)).toBe(short);
});

test('one that looks at them all reads in proportion', async () => {
  const options = { repeatPenalty: 1.2, penaltyLastN: Infinity, dry: { multiplier: 1 }, noRepeatNgram: 3 };
  expect((await sampleReads(5000, options)) / (await sampleReads(500, options))).toBeLessThan(11);
});

test('a lookup draft reads no more of a longer history', async () => {
  await using model = await scriptedBackend().load('scripted');
  const draftReads = async (length: number) => {
    const drafter = lookupDrafter();
    const run = await drafter.start?.({ model });
    const draft = (history: Token[], unchanged: number) =>
      drafter.draft({ history, unchanged, maxTokens: 4, context: {} }, run);
    await countReads(length - 1, (history) => draft(history, 0));
    return countReads(length, (history) => draft(history, length - 1));
  };
  const short = await draftReads(2000);
  expect(short).toBeGreaterThan(0);
  expect(await draftReads(20_000)).toBe(short);
});

test('merging a word asks for at most three ranks for each character', () => {
  let asked = 0;
  const pieces = runAtOnce(
    mergePieces([...'a'.repeat(8192)], (left, right) => (asked++, left === right ? left.length : undefined)),
  );
  expect(pieces).toHaveLength(1);
  expect(asked).toBeLessThan(3 * 8192);
});

test('a sliding window holds no more pages late in a text than early', async () => {
  await using model = await cpu({ threads: 1 }).load(fixture('tiny/llama'));
  const held: number[] = [];
  const onChunk = () => void held.push(model.cacheUsage().pages + model.cacheUsage().idlePages);
  await generate(model, {
    prompt: 'a',
    maxTokens: 2000,
    ignoreEos: true,
    window: { size: 96 },
    sharePrefix: false,
    onChunk,
  });
  const tenth = Math.floor(held.length / 10);
  expect(Math.max(...held.slice(0, tenth))).toBe(3);
  expect(Math.max(...held)).toBe(3);
});
