import { cpu } from '@tokenstep/backend-cpu';
import { generate, type Sequence } from '@tokenstep/core';
import { conformanceSuite } from '@tokenstep/core/testing';
import { isDraftHead } from '@tokenstep/models';
import { createSampler } from '@tokenstep/sampler';
import { mtpDrafter } from '@tokenstep/speculative';
import { assert, describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { distance } from '../../../test/support/logits';
import { fixture, readFixture } from '../../../test/support/sources';

type Rows = Parameters<typeof distance>[1];

const load = (name: string) => cpu({ threads: 2 }).load(fixture(`tiny/${name}`), { mtp: true });

/** Follows the reference's chain of guesses, from the one token that the sequence lacks. */
async function expectDrafts(sequence: Sequence, next: number, expected: Rows) {
  assert(sequence.forkHead);
  using head = sequence.forkHead();
  const rows = [];
  for (const token of [next, ...expected.slice(0, -1).map(({ tokens }) => tokens[0])]) {
    await head.step([token]);
    head.commit();
    rows.push(head.logits());
  }
  expect(distance(rows, expected, 1).worst).toBeLessThan(0.003);
}

describe('a head in a GGUF file of its own', () => {
  const draftHead = fixture('tiny/mtp-qwen3next.gguf');

  test.each([
    ['qwen3next', { mtp: true }],
    ['qwen3next.gguf', { draftHead }],
  ])('%s drafts as PyTorch does', async (name, options) => {
    const { tokens, drafts } = readFixture('tiny/qwen3next.expected.json');
    await using model = await cpu().load(fixture(`tiny/${name}`), options);
    using sequence = model.createSequence();
    await sequence.step(tokens.slice(0, 64));
    sequence.commit();
    await expectDrafts(sequence, tokens[64], drafts[65]);
  });

  test('is told from a model, changes no fingerprint, and fits only its own model', async () => {
    const source = fixture('tiny/qwen3next.gguf');
    expect([await isDraftHead(draftHead), await isDraftHead(fixture('tiny/qwen35.gguf'))]).toEqual([true, false]);
    await using alone = await cpu().load(source);
    await using withHead = await cpu().load(source, { draftHead });
    expect(withHead.info.fingerprint).toBe(alone.info.fingerprint);
    await expectError(cpu().load(fixture('tiny/qwen35.gguf'), { draftHead }), 'MODEL_MISMATCH', 'another model');
    await expectError(cpu().load(fixture('tiny/qwen3next'), { draftHead }), 'INVALID_ARGUMENT', 'draftHead');
    await expectError(cpu().load(draftHead), 'UNSUPPORTED_MODEL', 'only a prediction head');
  });
});

const withRotated = ['qwen35', 'qwen35moe'].flatMap((name) => [name, `${name}.gguf`, `${name}-rotated.gguf`]);
test.each([...withRotated, 'qwen4moe', 'qwen4moe.gguf'])(
  'the head of %s drafts as PyTorch does, after partial commits, rewinds and prefix reuse',
  async (name) => {
    const { tokens, drafts } = readFixture(`tiny/${name.replace(/(-rotated)?\.gguf/, '')}.expected.json`);
    const lengths = Object.keys(drafts).map(Number);
    await using model = await load(name);
    using sequence = model.createSequence();
    for (const length of lengths) {
      const right = tokens.slice(sequence.tokens.length, length - 1);
      await sequence.step([...right, 1, 2]);
      sequence.commit(right.length);
      await expectDrafts(sequence, tokens[length - 1], drafts[length]);
    }
    for (const length of lengths.slice(1).reverse()) {
      sequence.rewind(length - 1);
      await expectDrafts(sequence, tokens[length - 1], drafts[length]);
      using reusing = model.createSequence();
      await reusing.step(tokens.slice(0, length - 1));
      reusing.commit();
      await expectDrafts(reusing, tokens[length - 1], drafts[length]);
    }
  },
);

describe.each(['qwen35', 'qwen35moe-rotated.gguf', 'qwen4moe.gguf'])('%s with its head', (name) => {
  for (const check of conformanceSuite(() => load(name), 1)) test(check.name, check.run);
});

test.each([0, 1])(
  'a trained head has most of its drafts accepted at temperature %i, and changes no token',
  async (temperature) => {
    const options = { prompt: 'The drafter', maxTokens: 200, sampler: createSampler({ temperature, seed: 7 }) };
    const acceptance = async (name: string) => {
      await using model = await load(name);
      const { tokens, speculation } = await generate(model, {
        ...options,
        drafter: mtpDrafter({ depth: 3 }),
        draftLength: 3,
      });
      expect(tokens).toEqual((await generate(model, options)).tokens);
      assert(speculation);
      return speculation.accepted / speculation.drafted;
    };
    expect(await acceptance('qwen35-trained.gguf')).toBeGreaterThan(0.8);
    // A head that knows nothing is right only by sharing the sampler's noise.
    expect(await acceptance('qwen35moe')).toBeLessThan(0.4);
  },
);
