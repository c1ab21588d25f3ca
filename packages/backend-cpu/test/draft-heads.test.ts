import { cpu } from '@tokenstep/backend-cpu';
import { generate, type LoadOptions, type Model, type Sequence } from '@tokenstep/core';
import { conformanceSuite } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { chooseDrafter, mtpDrafter } from '@tokenstep/speculative';
import { assert, describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits, bitsOf, distance } from '../../../test/support/logits';
import { editedCopy } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';

interface Case {
  cached: number;
  fed: number[];
  rows: Parameters<typeof distance>[1];
}

const HEADS = ['eagle3', 'eagle3-specforge', 'eagle3-speculators', 'dflash'];
const expected = readFixture('draft-heads/expected.json');
const tokens: number[] = expected.tokens;
const backend = cpu({ threads: 1 });
const load = (head?: string, options?: LoadOptions) =>
  backend.load(fixture('draft-heads/target'), { draftHead: head && fixture(`draft-heads/${head}`), ...options });

async function headRows(sequence: Sequence, fed: number[]) {
  assert(sequence.forkHead);
  using head = sequence.forkHead();
  await head.step(fed, { logits: 'all', reductions: { rows: 'all', topK: 300 } });
  const rows = fed.map((_, row) => head.logits(row));
  for (const [row, logits] of rows.entries()) {
    const { topK } = head.reductions(row);
    expect(topK.map(({ token }) => logits[token])).toEqual([...logits].sort((a, b) => b - a).slice(0, topK.length));
  }
  return rows;
}

async function expectDrafts(sequence: Sequence, { fed, rows }: Case) {
  expect(distance((await headRows(sequence, fed)).slice(-rows.length), rows, 1).worst).toBeLessThan(0.01);
}

async function filled(model: Model, length: number) {
  const sequence = model.createSequence();
  await sequence.step(tokens.slice(0, length));
  sequence.commit();
  return sequence;
}

test.each(HEADS)(
  "%s drafts as its authors' code does, after partial commits, forks, rewinds and reuse",
  async (name) => {
    const cases: Case[] = expected[name];
    await using model = await load(name);
    using sequence = model.createSequence();
    for (const each of cases) {
      const right = tokens.slice(sequence.tokens.length, each.cached);
      await sequence.step([...right, 1, 2]);
      sequence.commit(right.length);
      await expectDrafts(sequence, each);
    }
    let reusedRows = 0;
    for (const each of cases.toReversed()) {
      using fork = sequence.fork();
      fork.rewind(each.cached);
      await expectDrafts(fork, each);
      using reusing = await filled(model, each.cached);
      reusedRows += reusing.reusedRows;
      await expectDrafts(reusing, each);
    }
    expect(reusedRows).toBeGreaterThan(0);
  },
);

describe.each(['eagle3', 'dflash'])('a model with %s', (name) => {
  for (const check of conformanceSuite(() => load(name), 1)) test(check.name, check.run);

  test('keeps its logits, its hidden states and its fingerprint', async () => {
    await using plain = await load();
    await using model = await load(name);
    const [before, after] = await Promise.all(
      [plain, model].map(async (each) => {
        using sequence = each.createSequence();
        await sequence.step(tokens.slice(0, 40), { hidden: { layers: [0, 5, 6, 8] } });
        const rows = [sequence.logits(), ...[0, 5, 6, 8].map((layer) => sequence.hidden(layer))];
        return [rows.map(bitsOf), each.info.fingerprint, each.info.formerFingerprints];
      }),
    );
    expect(after).toEqual(before);
  });

  test('gives the tokens of plain decoding, side by side in small batches and while preempted', async () => {
    // At this temperature even a random head is often right, since it shares the sampler's noise.
    const requests = [0, 1, 2, 3].map((seed) => ({
      prompt: tokens.slice(0, 34 + 9 * seed),
      maxTokens: 60,
      ignoreEos: true,
      sampler: seed === 0 ? undefined : createSampler({ temperature: 3, seed, topK: seed === 1 ? 200 : 0 }),
    }));
    await using plain = await load();
    await using model = await load(name, { scheduler: { batchRows: 8, cacheBytes: 260_000 } });
    const drafting = { drafter: chooseDrafter(model), draftLength: 5 };
    const results = await Promise.all(requests.map((request) => generate(model, { ...request, ...drafting })));
    for (const [index, result] of results.entries()) {
      expect(result.tokens).toEqual((await generate(plain, requests[index])).tokens);
      expect(result.speculation?.error).toBeUndefined();
    }
    expect(results[3].speculation?.accepted).toBeGreaterThan(10);
    expect(model.counters().preemptions).toBeGreaterThan(0);
  });

  test('drafts the likeliest tokens of its head', async () => {
    const { cached, rows } = (expected[name] as Case[])[2];
    await using model = await load(name);
    using sequence = await filled(model, cached);
    const ask = async (drafter: ReturnType<typeof mtpDrafter>) => {
      const run = await drafter.start?.({ model, forkHead: sequence.forkHead });
      return drafter.draft(
        { history: tokens.slice(0, cached + 1), unchanged: 0, maxTokens: rows.length, context: {} },
        run,
      );
    };
    expect(await ask(mtpDrafter())).toEqual(rows.map((row) => row.tokens[0]));
    expect(await ask(mtpDrafter({ minProbability: 0.99 }))).toEqual([]);
  });

  test.each(['qwen35', 'qwen35-rotated.gguf'])('also reads %s, which has recurrent state', async (source) => {
    const layers = { eagle_aux_hidden_state_layer_ids: [0, 1, 3], num_target_layers: 4 };
    const edit =
      name === 'dflash' ? { ...layers, dflash_config: { mask_token_id: 3, target_layer_ids: [0, 1, 2] } } : layers;
    const draftHead = editedCopy(fixture(`draft-heads/${name}`), { 'config.json': edit });
    await using plain = await backend.load(fixture(`tiny/${source}`));
    await using model = await backend.load(fixture(`tiny/${source}`), { draftHead });
    const request = {
      prompt: 'Hello',
      maxTokens: 40,
      ignoreEos: true,
      sampler: createSampler({ temperature: 5, seed: 1 }),
    };
    const result = await generate(model, { ...request, drafter: mtpDrafter(), draftLength: 4 });
    expect(result.tokens).toEqual((await generate(plain, request)).tokens);
    expect(result.speculation?.accepted).toBeGreaterThan(3);
  });
});

test('a sampler that allows no token of a smaller vocabulary ends the draft, and is no error', async () => {
  await using model = await load('eagle3');
  using sequence = await filled(model, 5);
  const [row] = await headRows(sequence, [1]);
  const sampler = createSampler({ allowedTokens: [row.indexOf(-Infinity)] });
  const { speculation } = await generate(model, {
    prompt: 'Hi',
    maxTokens: 5,
    sampler,
    drafter: mtpDrafter(),
    draftLength: 2,
  });
  expect([speculation?.drafted, speculation?.error]).toEqual([0, undefined]);
});

test('a block is never cut between batches, and is no longer than one', async () => {
  await using model = await load('dflash', { scheduler: { batchRows: 5 } });
  expect(model.info.draftHead).toEqual({ kind: 'dflash', block: { size: 5, maskToken: 360 } });
  using sequence = await filled(model, 9);
  const block = [7, 360, 360, 360];
  const alone = (await headRows(sequence, block)).map(bitsOf);
  const together = await Promise.all([0, 1, 2].map(() => headRows(sequence, block)));
  expect(together.map((rows) => rows.map(bitsOf))).toEqual([alone, alone, alone]);
  await expectError(headRows(sequence, [...block, 360, 360]), 'INVALID_ARGUMENT', /block/);
});

test('steering acts in the same place with a head as without', async () => {
  await using plain = await load();
  await using model = await load('eagle3');
  const steer = [{ layer: 6, vector: new Float32Array(32).fill(0.5) }];
  const [before, after] = await Promise.all(
    [plain, model].map(async (each) => (await allLogits(await each.adapt({ steer }), tokens.slice(0, 9))).map(bitsOf)),
  );
  expect(after).toEqual(before);
});
