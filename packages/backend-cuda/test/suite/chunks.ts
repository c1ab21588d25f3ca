// Batches that repeat on the device.
import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { generate, type Model } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';

async function sequenceOf(model: Model, length: number, token = 9) {
  const sequence = model.createSequence();
  await sequence.step(Array(length).fill(token));
  sequence.commit();
  return sequence;
}

/** Two chunks in one batch, over the edge of a span, and then one that stops early and goes on. */
export async function assertGreedyChunks(model: Model, reference: Model) {
  const run = async (target: Model) => {
    const sequences = await Promise.all([sequenceOf(target, 124, 9), sequenceOf(target, 125, 10)]);
    target.resetCounters();
    const reductions = { topK: 2, entropy: true };
    const chosen = await Promise.all(sequences.map((sequence) => sequence.stepGreedy?.(3, 7, { reductions })));
    const last = sequences[1].reductions();
    assert.equal(target.counters().hold.count, 1);
    sequences[0].commit(0);
    const cut = await sequences[0].stepGreedy?.(3, 7, { stopTokens: [chosen[0]?.[2] ?? -1] });
    sequences[0].commit();
    await sequences[0].step([4]);
    return [chosen, last, cut, sequences[0].logits()];
  };
  assert.deepEqual(await run(model), await run(reference));
}

/** Several draws in one batch, with histories on both sides of the length that the noise takes in. */
export async function assertDrawsAreGuessed(model: Model) {
  const settings = [
    { temperature: 1.5, topK: 40, seed: 7 },
    { temperature: 0.7, topK: 100, topP: 0.6, seed: 2 ** 53 - 1 },
    { topK: 20, minP: 0.5, seed: 2 ** 32 },
    { temperature: 3, topK: 256, topP: 0.9, minP: 0.01, seed: 0 },
    { temperature: 0 },
  ];
  const sequences = await Promise.all([1, 58, 70, 5, 2].map((length) => sequenceOf(model, length)));
  let unlikeliest = 0;
  const check = async (options: (typeof settings)[number], completion: number) => {
    using sequence = sequences[completion];
    const { top } = createSampler(options);
    assert.ok(top?.draw && sequence.stepAhead);
    const guesses = await sequence.stepAhead(3, 12, { draw: top.draw({ completion }) });
    assert.equal(guesses.length, 11);
    for (const [row, guess] of guesses.entries()) {
      sequence.commit(row + 1);
      const { topK } = sequence.reductions(row);
      assert.equal(guess, top.sample(topK, sequence.tokens, { completion }), `row ${row} of draw ${completion}`);
      unlikeliest = Math.max(unlikeliest, topK.map(({ token }) => token).indexOf(guess));
    }
  };
  await Promise.all(settings.map(check));
  assert.ok(unlikeliest > 32);
}

export async function assertChunksGiveWay(model: Model, reference: Model) {
  using sequence = await sequenceOf(model, 5);
  using newcomer = model.createSequence();
  const chunk = sequence.stepAhead?.(3, 32);
  await setImmediate(); // the scheduler's turn, in which the chunk begins
  await newcomer.step([1]);
  assert.ok(((await chunk)?.length ?? Infinity) < 31);
  sequence.commit();
  await sequence.step([4]);
  using plain = reference.createSequence();
  await plain.step([...sequence.tokens, 4]);
  assert.deepEqual(sequence.logits(), plain.logits());
}

/** The stop token falls inside a chunk. */
export async function assertChunksByDefault(model: Model, reference: Model) {
  for (const sampler of [undefined, createSampler({ temperature: 0.9, topK: 40, topP: 0.95, seed: 7 })]) {
    const request = { prompt: [5, 6, 7], maxTokens: 40, ignoreEos: true, sampler };
    const { tokens } = await generate(reference, request);
    model.resetCounters();
    assert.deepEqual((await generate(model, request)).tokens, tokens);
    assert.ok(model.counters().steps <= 11, `${model.counters().steps} steps`);
    const stopped = { ...request, ignoreEos: false, stopTokens: [tokens[22]] };
    assert.deepEqual((await generate(model, stopped)).tokens, (await generate(reference, stopped)).tokens);
  }
}
