import { createSession, generate, generateMany, stream, type Model } from '@tokenstep/core';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { lookupDrafter } from '@tokenstep/speculative';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits } from '../../../test/support/logits';
import { anyRequest, babble, outcome } from '../../../test/support/requests';
import { wordModel } from '../../../test/support/word-model';

const load = (options?: ScriptedOptions) => scriptedBackend({ script: babble, ...options }).load('any');

async function holding(model: Model, tokens: number[]) {
  const sequence = model.createSequence();
  if (tokens.length === 0) return sequence;
  await sequence.step(tokens);
  sequence.commit();
  return sequence;
}

test.each(['attention', 'hybrid'] as const)(
  'it gives what the whole prompt gives, and appends it: %s',
  async (memory) => {
    const model = await load({ memory });
    const property = fc.asyncProperty(anyRequest, fc.nat(24), async (given, cut) => {
      const request = { ...given, window: undefined, drafter: lookupDrafter() };
      const prompt = model.tokenizer.encode(request.prompt as string);
      using sequence = await holding(model, prompt.slice(0, cut));
      const rest = cut < prompt.length ? (request.prompt as string).slice(cut) : undefined;
      const result = await generate(model, { ...request, sequence, prompt: rest });
      expect(outcome(result)).toEqual(outcome(await generate(model, request)));
      expect(sequence.tokens).toEqual([...prompt, ...result.tokens]);
      expect(sequence.logits()).toEqual((await allLogits(model, sequence.tokens)).at(-1));
    });
    await fc.assert(property, { numRuns: 50 });
    expect(model.cacheUsage().pages).toBe(0);
  },
);

test("it evaluates again only the sequence's last token, and at the end less than a page and a row", async () => {
  let rows = 0;
  const model = await load({ onBatch: ([chunk]) => void (rows += chunk.tokens.length) });
  using sequence = await holding(model, Array(41).fill(97));
  rows = 0;
  const { usage } = await generate(model, { sequence, maxTokens: 30, minTokens: 30 });
  expect(usage).toMatchObject({ promptTokens: 41, reusedTokens: 40, completionTokens: 30 });
  expect(rows).toBeLessThanOrEqual(30 + 4);
});

test('a failure or an abort in any batch, the last too, leaves the tokens and the logits as they were', async () => {
  let onBatch = (): unknown => undefined;
  const model = await load({ onBatch: () => void onBatch() });
  using sequence = await holding(model, [97, 98, 99]);
  const [logits, { pages }] = [sequence.logits(), model.cacheUsage()];
  const request = { sequence, maxTokens: 3, minTokens: 3 };
  for (const aborts of [false, true]) {
    for (const failing of [1, 2, 3, 4]) {
      const controller = new AbortController();
      let batches = 0;
      onBatch = () => {
        if (++batches < failing) return;
        if (!aborts) throw new Error('injected');
        controller.abort();
      };
      await expect(generate(model, { ...request, signal: controller.signal })).rejects.toThrow();
      expect([sequence.tokens, sequence.logits(), model.cacheUsage().pages]).toEqual([[97, 98, 99], logits, pages]);
    }
  }
  onBatch = () => undefined;
  await generate(model, request);
  expect(sequence.tokens).toHaveLength(6);
});

test('a break keeps nothing, and with keepPartial a break or an abort keeps what had been generated', async () => {
  const model = await load({ script: reply('Yes', ':') });
  using sequence = await holding(model, [65]);
  const text = () => model.tokenizer.decode(sequence.tokens);
  for (const keepPartial of [false, true]) {
    const chunks = stream(model, { sequence, prompt: ':', keepPartial });
    await chunks.next();
    await chunks.return(undefined as never);
    expect(text()).toBe(keepPartial ? 'A:Y' : 'A');
  }
  const controller = new AbortController();
  const request = { sequence, keepPartial: true, signal: controller.signal, onChunk: () => controller.abort() };
  expect([(await generate(model, request)).finishReason, text()]).toEqual(['aborted', 'A:Ye']);
  expect([(await generate(model, { ...request, prompt: '!' })).finishReason, text()]).toEqual(['aborted', 'A:Ye']);
});

test("healing replaces the prompt's last token, and never the sequence's", async () => {
  const model = await wordModel();
  using sequence = await holding(model, [99, 97]);
  expect((await generate(model, { sequence, prompt: '', tokenHealing: true, maxTokens: 1 })).usage.promptTokens).toBe(
    2,
  );
  sequence.rewind(1);
  const { tokens, text } = await generate(model, { sequence, prompt: 'a', tokenHealing: true, maxTokens: 2 });
  expect([sequence.tokens, model.tokenizer.decode(sequence.tokens)]).toEqual([[99, ...tokens], `ca${text}`]);
});

test('misuse is refused, and a forgotten commit before anything is computed', async () => {
  const model = await load();
  const sequence = await holding(model, [97]);
  for (const option of [{ messages: [] }, { window: true }, { tokenHealing: true }]) {
    await expectError(generate(model, { sequence, ...option }), 'INVALID_ARGUMENT', Object.keys(option)[0]);
  }
  await expectError(generate(sequence as never, {}), 'INVALID_ARGUMENT', 'generate(model, { sequence })');
  await expectError(generate(model, { sequence: [97] as never }), 'INVALID_ARGUMENT', 'createSequence');
  await expectError(generate(createSession(model), { sequence }), 'INVALID_ARGUMENT', 'a session has its own');
  await expectError(generateMany(model, { n: 2, ...{ sequence } }), 'INVALID_ARGUMENT', 'fork it');
  await expectError(generate(model, { sequence: model.createSequence() }), 'EMPTY_INPUT');

  await sequence.step([98]);
  await expectError(stream(model, { sequence, minTokens: 9 }).next(), 'UNCOMMITTED_STEP');
  sequence.commit();
  const onChunk = () => sequence.rewind(1);
  await expectError(generate(model, { sequence, maxTokens: 1, onChunk }), 'STEP_IN_PROGRESS', 'changed during');
  expect(sequence.tokens).toEqual([97]);
  sequence.dispose();
  await expectError(generate(model, { sequence }), 'DISPOSED');
});
