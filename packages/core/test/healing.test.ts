import { createSession, generate, generateMany, greedyToken, healPrompt, stream } from '@tokenstep/core';
import type { GenerateResult, Hook } from '@tokenstep/core';
import { STOP_TOKEN } from '@tokenstep/core/testing';
import { compileGrammar } from '@tokenstep/grammar';
import { createSampler } from '@tokenstep/sampler';
import { lookupDrafter, modelDrafter } from '@tokenstep/speculative';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { anyRequest, collect, outcome } from '../../../test/support/requests';
import { wordModel, wordToken } from '../../../test/support/word-model';

const [AB, ABC, A, C] = [wordToken('ab'), wordToken('abc'), 97, 99];

/** A model that likes the stop token best, then `c`, and then `abc`. */
function fondOfAbc() {
  const row = Array(257).fill(0);
  [row[STOP_TOKEN], row[C], row[ABC]] = [3, 2, 1];
  return wordModel({ script: () => row });
}

test('a healed prompt allows the tokens that begin with its last, but no special token and no stop token', async () => {
  const model = await wordModel();
  const allowed = [AB, ABC, wordToken('a\xc3'), A];
  expect(await healPrompt(model, [C, A], { stopTokens: [] })).toMatchObject({ prompt: [C], removed: A, allowed });
  expect((await healPrompt(model, [C, A], { stopTokens: [AB] })).allowed).toEqual(allowed.slice(1));
  for (const prompt of [[A], [C, ABC], [C, STOP_TOKEN], []]) {
    const healing = await healPrompt(model, prompt, { stopTokens: [] });
    expect([healing.prompt, healing.removed]).toEqual([prompt, undefined]);
  }
  expect((await healPrompt(model, [C, A], { stopTokens: [A] })).removed).toBeUndefined();
  await expectError(healPrompt(model, 'ca' as never), 'INVALID_ARGUMENT', 'tokenizer.encode');
  await expectError(healPrompt(model, [C], { stop: [] } as never), 'INVALID_ARGUMENT', 'no option stop');
});

test("the option gives what a loop of one's own gives with the part, and the text follows on from the prompt", async () => {
  const model = await wordModel();
  let extended = 0;
  const anyPrompt = fc.string({ unit: fc.constantFrom('a', 'b', 'c', ' ', 'é'), minLength: 1 });
  const property = fc.asyncProperty(anyPrompt, async (prompt) => {
    const healing = await healPrompt(model, model.tokenizer.encode(prompt));
    using sequence = model.createSequence();
    const tokens: number[] = [];
    while (tokens.length < 4) {
      await sequence.step(tokens.length === 0 ? healing.prompt : tokens.slice(-1));
      sequence.commit();
      const logits = sequence.logits();
      if (tokens.length === 0) healing.mask(logits);
      const token = greedyToken(logits);
      if (token === STOP_TOKEN) break;
      tokens.push(token);
    }
    const pieces = healing.createTextStream();
    const text = tokens.map((token) => pieces.push(token)).join('') + pieces.flush();
    expect(prompt + text).toBe(model.tokenizer.decode([...healing.prompt, ...tokens]));
    const usage = { promptTokens: healing.prompt.length };
    expect(await generate(model, { prompt, tokenHealing: true, maxTokens: 4 })).toMatchObject({ text, tokens, usage });
    if (healing.removed !== undefined && tokens[0] !== healing.removed) extended++;
  });
  await fc.assert(property, { numRuns: 200 });
  expect(extended).toBeGreaterThan(20);
});

test('healing and minTokens give the same with any drafter, in a session, among several, and when resumed', async () => {
  const [model, small] = [await wordModel(), await wordModel()];
  let [healed, drafted] = [0, 0];
  const property = fc.asyncProperty(anyRequest, fc.nat(12), fc.nat(3), async (given, minTokens, cut) => {
    const request = { ...given, tokenHealing: true, minTokens };
    const chunks = await collect(stream(model, request));
    const expected = outcome(chunks.at(-1)?.result as GenerateResult);
    for (const extra of [{ drafter: modelDrafter(small) }, { drafter: lookupDrafter() }, { greedyChunk: 4 }]) {
      const result = await generate(model, { ...request, ...extra, draftLength: 3 });
      expect(outcome(result)).toEqual(expected);
      if (result.origins?.includes('draft')) drafted++;
    }
    expect(outcome((await generateMany(model, { ...request, n: 2 }))[0])).toEqual(expected);

    using session = createSession(model);
    expect(outcome(await generate(session, request))).toEqual(expected);
    const prompt = model.tokenizer.encode(request.prompt as string);
    const kept = [...prompt.slice(0, expected.usage.promptTokens), ...expected.tokens];
    expect(model.tokenizer.decode(kept).startsWith(request.prompt as string)).toBe(true);
    if (!request.window) expect(session.tokens).toEqual(kept);

    const received = chunks.slice(0, Math.min(cut, chunks.length - 1));
    const rest = await collect(stream(model, { ...request, resume: received.flatMap(({ tokens }) => tokens) }));
    expect([...received, ...rest].map(({ text }) => text).join('')).toBe(expected.text);
    expect(outcome(rest.at(-1)?.result as GenerateResult)).toEqual(expected);
    if (expected.usage.promptTokens < prompt.length) healed++;
  });
  await fc.assert(property, { numRuns: 150 });
  expect(Math.min(healed, drafted)).toBeGreaterThan(30);
});

test("stop strings and banned phrases see the output, and not the prompt's part of the first token", async () => {
  const model = await fondOfAbc();
  const request = { prompt: [C, A], tokenHealing: true };
  expect(await generate(model, { ...request, stop: 'a', bannedPhrases: ['ab'] })).toMatchObject({
    text: 'bc',
    tokens: [ABC],
    stoppedBy: STOP_TOKEN,
  });
  expect(await generate(model, { ...request, stop: 'c' })).toMatchObject({ text: 'b', stoppedBy: 'c' });
  expect(await generate(model, { ...request, bannedPhrases: ['bc'] })).toMatchObject({ text: 'b', tokens: [AB] });
  const longer = { ...request, bannedPhrases: ['abcc'], minTokens: 2 };
  expect(await generate(model, longer)).toMatchObject({ text: 'bcc' });
});

test('the prompt gets its token back if a hook injects text first, or if nothing is generated', async () => {
  using session = createSession(await fondOfAbc());
  const request = { prompt: [C, A], tokenHealing: true };
  const hooks: Hook[] = [{ beforePrompt: () => ({ inject: [33] }) }];
  expect(await generate(session, { ...request, hooks, minTokens: 1 })).toMatchObject({ text: 'c' });
  expect(session.tokens).toEqual([C, A, 33, C]);
  expect((await generate(session, { ...request, maxTokens: 0 })).usage.promptTokens).toBe(2);
  expect(session.tokens).toEqual([C, A]);
});

test('a grammar refuses healing, whether or not this prompt needs it, and so do resumed tokens without it', async () => {
  const model = await wordModel();
  using grammar = await compileGrammar(model, { regex: 'a+' });
  const sampler = createSampler({ processors: [grammar.processor] });
  for (const last of [A, ABC]) {
    const request = { prompt: [C, last], tokenHealing: true, sampler };
    await expectError(generate(model, request), 'INVALID_ARGUMENT', 'leave tokenHealing off');
  }
  const resumed = { prompt: [C, A], tokenHealing: true, resume: [C] };
  await expectError(generate(model, resumed), 'INVALID_ARGUMENT', 'resume[0]');
  await expectError(generate(model, { prompt: 'a', tokenHealing: 1 as never }), 'INVALID_ARGUMENT', 'tokenHealing');
});
