import { cpu } from '@tokenstep/backend-cpu';
import { generate, stream } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { describe, expect, test } from 'vitest';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { editedFolder } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';

describe.each(['bdh', 'bdh-decay'])('%s', (name) => {
  const load = () => cpu({ threads: 1 }).load(fixture(`tiny/${name}`), { scheduler: { checkpointBytes: 300_000 } });

  test.each([undefined, { size: 50 }])('generates on and on in constant memory, with window: %j', async (window) => {
    await using model = await load();
    expect(model.info.contextLength).toBe(Infinity);
    const options = { prompt: 'Once', maxTokens: 4000, sampler: createSampler({ seed: 1 }), window, collect: false };
    const bytes: number[] = [];
    for await (const { result } of stream(model, options)) {
      if (result) expect(result.usage.completionTokens).toBe(4000);
      bytes.push(model.cacheUsage().bytes + model.cacheUsage().stateBytes);
    }
    const [early, late] = [bytes.slice(0, 1000), bytes.slice(1000)].map((part) => Math.max(...part));
    expect(late).toBeGreaterThan(0);
    expect(late).toBeLessThanOrEqual(early);
  });

  test('sees only what is in its window', async () => {
    await using model = await load();
    const prompt = model.tokenizer.encode('Once upon a time');
    const { tokens, usage, logprobs } = await generate(model, {
      prompt,
      maxTokens: 100,
      window: { size: 30, keep: 0 },
      logprobs: 0,
    });
    const visible = [...prompt, ...tokens].slice(usage.droppedTokens, -1);
    expect(visible.length).toBeLessThanOrEqual(30);
    const afresh = await generate(model, { prompt: visible, maxTokens: 1, logprobs: 0 });
    expect(afresh.logprobs).toEqual(logprobs?.slice(-1));
  });
});

test("a summary memory's trigger counts wherever a step, a partial commit, a rewind or a fork cuts it", async () => {
  const { tokens, variants } = readFixture('tiny/bdh-summary.expected.json');
  const folder = editedFolder('bdh-summary', { 'config.json': variants['a trigger of tokens'].config });
  await using model = await cpu().load(folder);
  const text = tokens.slice(0, 50);
  const expected = bitsOf((await allLogits(model, text))[49]);
  // The trigger is at positions 40 to 42, and the memory changes after 44.
  for (let cut = 38; cut <= 46; cut++) {
    using sequence = model.createSequence({ sharePrefix: false });
    await sequence.step(text.slice(0, 36));
    sequence.commit();
    await sequence.step([...text.slice(36, cut), 1, 2]);
    sequence.commit(cut - 36);
    using fork = sequence.fork();
    await fork.step(text.slice(cut));
    expect(bitsOf(fork.logits())).toEqual(expected);
    fork.commit();
    fork.rewind(cut - 1);
    await fork.step(text.slice(cut - 1));
    expect(bitsOf(fork.logits())).toEqual(expected);
  }
});
