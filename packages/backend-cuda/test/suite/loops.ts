// The ready-made loop on a GPU: its tokens, and what it costs in waits and copies.
import assert from 'node:assert/strict';
import { generate, type Model } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { lookupDrafter, mtpDrafter } from '@tokenstep/speculative';

const prompt = [5, 6, 7, 5, 6];

export async function assertSameTokens(model: Model, reference: Model) {
  const requests = [
    {},
    { sampler: createSampler({ temperature: 0.9, topK: 40, seed: 7 }) },
    { sampler: createSampler({ temperature: 1.2, seed: 8 }), drafter: lookupDrafter() },
  ];
  const tokensOn = (target: Model) =>
    Promise.all(
      requests.map(async (request) => (await generate(target, { prompt, maxTokens: 12, ...request })).tokens),
    );
  assert.deepEqual(await tokensOn(model), await tokensOn(reference));
}

export async function assertNoRowIsCopied(model: Model) {
  for (const sampler of [undefined, createSampler({ temperature: 0.9, topK: 5, seed: 7 })]) {
    model.resetCounters();
    await generate(model, { prompt, maxTokens: 6, sampler, greedyChunk: 1 });
    const { steps, hostSyncs, toDevice, fromDevice } = model.counters();
    assert.equal(hostSyncs, steps);
    assert.equal(fromDevice.bytes, steps * (16 + 8 * (sampler ? 5 : 1)));
    assert.ok(toDevice.bytes > 0 && toDevice.ms > 0 && fromDevice.ms > 0);
  }
  model.resetCounters();
  await model.createSequence().step(Array(40).fill(1), { logits: 'all' });
  assert.equal(model.counters().hostSyncs, 2);
  assert.equal(model.counters().fromDevice.bytes, 40 * 4 * model.info.vocabSize);
}

export async function assertOperationsAreTimed(model: Model, reference: Model) {
  const run = async (target: Model) => {
    target.profileOperations(true);
    const sequence = target.createSequence();
    await sequence.step(prompt);
    return sequence.logits();
  };
  assert.deepEqual(await run(model), await run(reference));
  const products = model.counters().operations.filter(({ name }) => name.startsWith('matmul'));
  assert.ok(products.length > 0 && products.every(({ ms }) => ms > 0));
}

/** For a checked model, whose every draft is compared. */
export async function assertHeadDrafts(model: Model) {
  const { speculation } = await generate(model, {
    prompt,
    maxTokens: 12,
    drafter: mtpDrafter({ depth: 3 }),
    draftLength: 3,
  });
  assert.ok(speculation && speculation.drafted > 0);
  await model.createSequence().step([1]);
}

/** For a checked model, which compares every row: drafts side by side, at the start and across the end of a span. */
export async function assertHeadRows(model: Model) {
  using long = model.createSequence();
  await long.step(Array.from({ length: 254 }, (_, index) => (index * 7) % 300));
  long.commit();
  await Promise.all(
    [0, 1, 30, 254].map(async (length) => {
      using sequence = long.fork();
      sequence.rewind(length);
      assert.ok(sequence.forkHead);
      using head = sequence.forkHead();
      await head.step([5, 360, 360, 360, 360], { logits: 'all', reductions: { rows: 'all', topK: 3 } });
    }),
  );
}
