// Scoring, token healing and special tokens on real models, against lm-evaluation-harness and transformers.
import { cpu } from '@tokenstep/backend-cpu';
import { choose, generate } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import { expect, test } from 'vitest';
import { needsRealModels } from './support/real';
import { GPT2, readFixture } from './support/sources';

const { choices, healed, realRoles } = readFixture('loop-parts.json');

needsRealModels();

test('GPT-2 scores continuations, and goes on from a healed prompt, as it does in Python', async () => {
  await using model = await cpu().load(GPT2);
  for (const { context, continuations, logprobs } of choices) {
    const { scores } = await choose(model, context, continuations);
    expect(scores.map(({ logprob }) => logprob)).toEqual(logprobs.map((value: number) => expect.closeTo(value, 2)));
  }
  for (const { prompt, tokens, text } of healed) {
    expect(await generate(model, { prompt, tokenHealing: true, maxTokens: 4 })).toMatchObject({ tokens, text });
  }
});

test.each(Object.keys(realRoles))('%s has the special tokens that transformers finds', async (name) => {
  const { specialTokens } = (await openModel(`hf:${name}`)).tokenizer;
  const { bos, eos, pad, unknown } = specialTokens ?? {};
  expect({ bos, eos, pad, unknown }).toEqual(realRoles[name]);
});
