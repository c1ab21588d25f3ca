import {
  createStopMatcher,
  generate,
  generateMany,
  greedyToken,
  score,
  stream,
  streamMany,
  type Model,
} from '@tokenstep/core';
import type { Chunk } from '@tokenstep/core/authoring';
import { reply, scriptedBackend, STOP_TOKEN, type ScriptedOptions } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits, logProbabilities } from '../../../test/support/logits';
import { anyRequest, babble, collect, outcome, type Options } from '../../../test/support/requests';

const load = (options?: ScriptedOptions) => scriptedBackend({ script: babble, ...options }).load('any');
const messages = [{ role: 'user', content: 'Hi' }];
const say = async (text: string, options: Options) =>
  generate(await load({ script: reply(text) }), { messages, ...options });

async function watched(options?: ScriptedOptions) {
  const chunks: Chunk[] = [];
  return { chunks, model: await load({ ...options, onBatch: (batch) => void chunks.push(...batch) }) };
}

describe('stopping', () => {
  test.each([
    [['END'], 'one END two', 'one ', 'END'],
    [['abcd', 'bc'], 'xabcd', 'xa', 'bc'],
    [['bc', 'abc'], 'xabc', 'x', 'abc'],
    [['aab'], 'aaaab', 'aa', 'aab'],
    [['🙂!'], '🙂?🙂!', '🙂?', '🙂!'],
    [['ENDING'], 'the END', 'the END', STOP_TOKEN],
  ])('%j in %j leaves %j', async (stop, said, text, stoppedBy) => {
    expect(await say(said, { stop })).toMatchObject({ text, stoppedBy, finishReason: 'stop' });
  });

  test('text is held back only while it may begin a stop string, and is released at the limit too', async () => {
    const chunks = await collect(
      stream(await load({ script: reply('aENxENy') }), { messages, stop: 'END', maxTokens: 6 }),
    );
    expect(chunks.map(({ text }) => text)).toEqual(['a', '', '', 'ENx', '', 'EN']);
  });

  test('the matcher gives the same however the text is cut, as when a stop lies inside a token', () => {
    const text = (maxLength: number) => fc.string({ unit: fc.constantFrom('a', 'b'), minLength: 1, maxLength });
    const property = fc.property(fc.array(text(5), { maxLength: 3 }), fc.array(text(6)), (stops, pieces) => {
      const whole = pieces.join('');
      let expected = whole;
      for (let end = whole.length; end > 0; end--) {
        const ending = stops.filter((stop) => whole.slice(0, end).endsWith(stop));
        if (ending.length > 0) expected = whole.slice(0, end - Math.max(...ending.map((stop) => stop.length)));
      }
      const matcher = createStopMatcher(stops);
      let actual = '';
      for (const piece of pieces) {
        const { text: released, stop } = matcher.push(piece);
        actual += released;
        if (stop) break;
      }
      expect(actual + matcher.flush()).toBe(expected);
    });
    fc.assert(property, { numRuns: 1000 });
  });

  test('stop tokens, ignoreEos and a predicate', async () => {
    expect(await say('abc', { stopTokens: [98] })).toMatchObject({ text: 'a', stoppedBy: 98 });
    expect(await say('a', { ignoreEos: true, maxTokens: 3 })).toMatchObject({
      text: 'a',
      tokens: [97, 256, 256],
      finishReason: 'length',
    });
    expect(await say('a. b. c', { stopWhen: ({ text }) => text.endsWith('b.') })).toMatchObject({
      text: 'a. b.',
      finishReason: 'stop',
    });
    await expectError(say('a', { stop: [''] }), 'INVALID_ARGUMENT', 'stop[0]');
  });

  test('minTokens counts what a window has dropped', async () => {
    const model = await load({ script: () => Array(257).fill(0).with(256, 9) });
    const result = await generate(model, {
      prompt: 'a',
      sampler: createSampler({ temperature: 0, minTokens: 30 }),
      window: { size: 8 },
    });
    expect(result.tokens).toHaveLength(30);
  });
});

/** The loop by its definition, with no cache: every row from nothing, and banned phrases by going back, though never into what was released. */
async function reference(model: Model, prompt: number[], size: number, keep: number, count: number, banned: string[]) {
  const view = (tokens: number[]) =>
    tokens.reduce<number[]>((seen, token) => {
      const all = [...seen, token];
      return all.length > size ? [...all.slice(0, keep), ...all.slice(-Math.ceil((size - keep) / 2))] : all;
    }, []);
  const tokens: number[] = [];
  const bans: number[][] = [];
  let released = 0;
  while (tokens.length < count) {
    const logits = (await allLogits(model, view([...prompt, ...tokens]))).at(-1) as Float32Array;
    for (const token of (bans[tokens.length] ??= [])) logits[token] = -Infinity;
    tokens.push(greedyToken(logits));
    const lengths = banned
      .filter((phrase) => String.fromCharCode(...tokens).endsWith(phrase))
      .map((phrase) => phrase.length);
    if (lengths.length === 0) {
      const mayBegin = (start: number) =>
        banned.some((phrase) => phrase.startsWith(String.fromCharCode(...tokens.slice(start))));
      const held = tokens.findIndex((_, start) => mayBegin(start));
      released = Math.max(released, held < 0 ? tokens.length : held);
      continue;
    }
    const [culprit] = tokens.splice(Math.max(released, tokens.length - Math.max(...lengths)));
    bans.length = tokens.length + 1;
    bans[tokens.length].push(culprit);
  }
  return tokens;
}

test('a window and banned phrases give the tokens of their definitions', async () => {
  const model = await load({ script: (history) => Array.from(babble(history) as number[]).with(256, -99) });
  const phrases = fc.array(fc.string({ unit: fc.constantFrom('a', 'b', 'c'), minLength: 1, maxLength: 3 }), {
    maxLength: 3,
  });
  const prompts = fc.array(fc.nat(255), { minLength: 1, maxLength: 30, size: 'max' });
  const property = fc.asyncProperty(
    prompts,
    fc.integer({ min: 4, max: 12 }),
    fc.nat(3),
    phrases,
    async (prompt, size, keep, bannedPhrases) => {
      const { tokens, text } = await generate(model, {
        prompt,
        maxTokens: 25,
        window: { size, keep },
        bannedPhrases,
        greedyChunk: 4,
      });
      expect(tokens).toEqual(await reference(model, prompt, size, keep, 25, bannedPhrases));
      expect(bannedPhrases.filter((phrase) => text.includes(phrase))).toEqual([]);
    },
  );
  await fc.assert(property, { numRuns: 60 });
});

test('a window goes on past the context in bounded memory, and reports what it dropped', async () => {
  const model = await load({ contextLength: 16 });
  let [count, mostPages] = [0, 0];
  for await (const { tokens, result } of stream(model, {
    prompt: 'a'.repeat(50),
    window: true,
    ignoreEos: true,
    collect: false,
    maxTokens: 2000,
  })) {
    count += tokens.length;
    mostPages = Math.max(mostPages, model.cacheUsage().pages);
    if (result)
      expect(result).toMatchObject({ text: '', tokens: [], usage: { completionTokens: 2000, droppedTokens: 2037 } });
  }
  expect([count, mostPages]).toEqual([2000, 4]);
});

test('a chat drops the fewest oldest turns, and keeps its system message', async () => {
  const { model, chunks } = await watched({ contextLength: 80, batchRows: 80 });
  const turn = (name: string) => [
    { role: 'user', content: name },
    { role: 'assistant', content: name },
  ];
  const long = [
    { role: 'system', content: 'S' },
    ...turn('1'),
    ...turn('2'),
    ...turn('3'),
    { role: 'user', content: '4' },
  ];
  await expectError(generate(model, { messages: long }), 'CONTEXT_OVERFLOW');
  expect((await generate(model, { messages: long, dropTurns: true })).usage.droppedMessages).toBe(4);
  expect(model.tokenizer.decode(chunks[0].tokens, { skipSpecial: true })).toBe(
    'system: Suser: 3assistant: 3user: 4assistant: ',
  );
  expect((await generate(model, { messages: long, dropTurns: true, maxTokens: 1 })).usage.droppedMessages).toBe(2);
});

test('a generation resumed on another model from any chunk ends the same, and repeats no text', async () => {
  const property = fc.asyncProperty(anyRequest, fc.nat(), async (request, cut) => {
    const chunks = await collect(stream(await load(), request));
    const [before, after] = [chunks.slice(0, cut % chunks.length), chunks.slice(cut % chunks.length)];
    const resumed = await collect(stream(await load(), { ...request, resume: before.flatMap(({ tokens }) => tokens) }));
    expect(resumed.map(({ text }) => text).join('')).toBe(after.map(({ text }) => text).join(''));
    expect(resumed.flatMap(({ tokens }) => tokens)).toEqual(after.flatMap(({ tokens }) => tokens));
    expect(outcome(resumed.at(-1)?.result as never)).toEqual(outcome(chunks.at(-1)?.result as never));
  });
  await fc.assert(property, { numRuns: 400 });
});

test('a seed is drawn for each generation, and repeats it', async () => {
  const [model, request] = [await load(), { prompt: 'a', maxTokens: 30, ignoreEos: true, sampler: createSampler() }];
  const [first, second] = [await generate(model, request), await generate(model, request)];
  expect(second.tokens).not.toEqual(first.tokens);
  expect((await generate(model, { ...request, sampler: createSampler({ seed: first.seed }) })).tokens).toEqual(
    first.tokens,
  );
});

test('greedy and top-k generation ask for no vocabulary row', async () => {
  const { model, chunks } = await watched();
  for (const sampler of [undefined, createSampler({ topK: 5, topP: 0.9 })])
    await generate(model, { prompt: 'ab', maxTokens: 3, ignoreEos: true, sampler, logprobs: 2 });
  expect(chunks.flatMap(({ outputs }) => outputs.map(({ logits }) => logits))).toEqual(Array(6).fill(false));
});

test("log-probabilities are the model's own, and score agrees with them", async () => {
  const { model, chunks } = await watched();
  const sampler = createSampler({ temperature: 3, seed: 1 });
  const result = await generate(model, { prompt: [97], maxTokens: 80, ignoreEos: true, sampler, logprobs: 2 });
  const scored = await score(model, [97, ...result.tokens], { logprobs: 2 });
  expect(scored.logprobs).toEqual(result.logprobs);
  expect(Math.max(...chunks.map(({ outputs }) => outputs.length))).toBe(32);

  const rows = (await allLogits(model, [97, ...result.tokens])).map(logProbabilities);
  const expected = result.tokens.map((token, row) => rows[row][token]);
  expect(result.logprobs?.map(({ logprob }) => logprob)).toEqual(expected.map((value) => expect.closeTo(value, 5)));
  expect(result.logprobs?.[5].top.map(({ logprob }) => logprob)).toEqual(
    [...rows[5].toSorted().reverse().slice(0, 2)].map((value) => expect.closeTo(value, 5)),
  );
  expect(scored.perplexity).toBeCloseTo(Math.exp(-expected.reduce((a, b) => a + b) / 80), 4);
  await expectError(score(model, 'a'), 'EMPTY_INPUT');
});

test('n completions come from one prefill, step together, and have noise of their own', async () => {
  const { model, chunks } = await watched();
  const request = {
    prompt: 'abcabcabcab',
    maxTokens: 20,
    ignoreEos: true,
    sampler: createSampler({ seed: 3 }),
    sharePrefix: false,
  };
  const results = await generateMany(model, { ...request, n: 4 });
  expect(chunks.reduce((rows, { tokens }) => rows + tokens.length, 0)).toBe(10 + 4 * 20);
  expect(new Set(results.map(({ text }) => text)).size).toBe(4);
  expect(results[0]).toEqual(await generate(model, request));

  for await (const { completion } of streamMany(model, { ...request, n: 4 })) if (completion === 2) break;
  expect(model.cacheUsage().pages).toBe(0);
});

test('a context with no limit drops nothing, and a window on it needs a size', async () => {
  const limited = await load({ script: reply('Hello') });
  const model: Model = { ...limited, info: { ...limited.info, contextLength: Infinity } };
  expect(await generate(model, { messages, dropTurns: true })).toMatchObject({ text: 'Hello', finishReason: 'stop' });
  expect((await score(model, 'abc')).logprobs).toHaveLength(2);
  expect((await generate(model, { messages, window: { size: 8 }, maxTokens: 1 })).usage.droppedTokens).toBeGreaterThan(
    0,
  );
  await expectError(generate(model, { messages, window: true }), 'INVALID_ARGUMENT', /^window.size .* no limit/);
});
