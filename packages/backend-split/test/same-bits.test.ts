import { split } from '@tokenstep/backend-split';
import { embed, generate, rerank, type Model } from '@tokenstep/core';
import { compileGrammar } from '@tokenstep/grammar';
import { openModel, PlanCutter } from '@tokenstep/models';
import { createSampler } from '@tokenstep/sampler';
import { lookupDrafter, mtpDrafter } from '@tokenstep/speculative';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { bitsOf } from '../../../test/support/logits';
import { ARCHITECTURES, fixture, RELATED_ARCHITECTURES, SMOLLM2 } from '../../../test/support/sources';
import { assertSameRows } from '../../backend-cuda/test/suite/same-rows';
import { oneThread, served } from './stages';

const tokensOf = (length: number, salt = 0) => Array.from({ length }, (_, index) => (index * index + salt) % 300);

/** As many stages as the model allows. */
async function finestCounts(source: string) {
  const { plan, info } = await openModel(source);
  const cutter = new PlanCutter(plan, info.contextLength);
  const cuts = Array.from({ length: info.layers + 1 }, (_, layer) => layer).filter((layer) =>
    cutter.canCutBefore(layer),
  );
  return cuts.slice(1).map((end, index) => end - cuts[index]);
}

async function everyHiddenState(model: Model, length: number) {
  using sequence = model.createSequence({ sharePrefix: false });
  const layers = Array.from({ length: model.info.layers + 1 }, (_, layer) => layer);
  await sequence.step(tokensOf(length), { hidden: { layers, rows: 'all' } });
  const states = layers.flatMap((layer) => tokensOf(length).map((_, row) => bitsOf(sequence.hidden(layer, row))));
  return [...states, bitsOf(sequence.logits())];
}

test.each([...ARCHITECTURES, ...RELATED_ARCHITECTURES, 'qwen4moe.gguf'])('%s, cut wherever it can be', async (name) => {
  const source = fixture(`tiny/${name}`);
  const layers = await finestCounts(source);
  expect(layers.length).toBeGreaterThan(1);
  const { stage } = await served(source);
  await using model = await split(
    layers.map((_, index) => (index % 2 ? oneThread() : stage)),
    { layers },
  ).load(source);
  await using whole = await oneThread().load(source);
  expect(model.info).toEqual(whole.info);
  await assertSameRows(model, whole);
  expect(await everyHiddenState(model, 100)).toEqual(await everyHiddenState(whole, 100));
});

test('layers that share keys stay in one stage', async () => {
  const source = fixture('tiny/gemma4');
  const counts = await finestCounts(source);
  const all = counts.reduce((a, b) => a + b);
  expect(counts.at(-1)).toBeGreaterThan(1);
  const stages = [oneThread(), oneThread()];
  await expectError(split(stages, { layers: [all - 1, 1] }).load(source), 'INVALID_ARGUMENT', /share a cache/);
  await expectError(split(stages, { layers: [1, 1] }).load(source), 'INVALID_ARGUMENT', `must be ${all}`);
});

test.each([
  ['tiny/qwen35', { mtp: true }],
  ['tiny/qwen4moe', { mtp: true }],
  ['draft-heads/target', { draftHead: fixture('draft-heads/eagle3') }],
  ['draft-heads/target', { draftHead: fixture('draft-heads/dflash') }],
])('the head of %s drafts the same with %j, though the stages know nothing of it', async (name, options) => {
  const source = fixture(name);
  const layers = await finestCounts(source);
  const { stage } = await served(source);
  await using model = await split(
    layers.map(() => stage),
    { layers, head: oneThread() },
  ).load(source, options);
  await using whole = await oneThread().load(source, options);
  const run = async (target: Model) => {
    using sequence = target.createSequence();
    await sequence.step(tokensOf(90));
    sequence.commit();
    using head = sequence.forkHead?.();
    await head?.step([5, 6], { logits: 'all' });
    const { tokens, speculation } = await generate(target, {
      prompt: tokensOf(9),
      maxTokens: 12,
      drafter: mtpDrafter(),
      draftLength: 3,
    });
    return { tokens, byDepth: speculation?.byDepth, drafts: [head?.logits(0), head?.logits(1)] };
  };
  const expected = await run(whole);
  expect(expected.byDepth).toHaveLength(3);
  expect(await run(model)).toEqual(expected);
});

test("embeddings, scores and an adapter's variant are the same", async () => {
  const texts = ['a cat', 'the dog sat on a hat '.repeat(6)];
  const uses: [string, (model: Model) => Promise<unknown>][] = [
    ['retrieval/bert', (model) => embed(model, texts)],
    ['retrieval/qwen3', (model) => embed(model, texts)],
    ['retrieval/bert-reranker', (model) => rerank(model, 'a hat', texts)],
    ['tiny/llama', async (model) => everyHiddenState(await model.adapt({ lora: fixture('variants/llama') }), 40)],
  ];
  for (const [name, use] of uses) {
    const source = fixture(name);
    await using model = await split([(await served(source)).stage, (await served(source)).stage]).load(source);
    await using whole = await oneThread().load(source);
    expect(await use(model), name).toEqual(await use(whole));
  }
});

test('on real weights, streams with a grammar, a drafter and a shared prefix give the tokens of one backend', async () => {
  const { stage, server } = await served(SMOLLM2);
  await using model = await split([oneThread(), stage]).load(SMOLLM2, { quantize: 'q8_0' });
  await using whole = await oneThread().load(SMOLLM2, { quantize: 'q8_0' });
  expect(model.info).toEqual(whole.info);
  expect(server.sessions).toEqual([{ first: model.stages[0].end, end: 30 }]);
  expect(Math.abs(model.stages[0].end - 15)).toBeLessThan(3);

  const story = 'Once upon a time there was a small town by the sea, and in it lived a baker. '.repeat(4);
  const schema = { type: 'object', properties: { name: { type: 'string', maxLength: 12 } }, required: ['name'] };
  const run = async (target: Model) => {
    using grammar = await compileGrammar(target, { schema });
    const requests = [
      { prompt: story, drafter: lookupDrafter() },
      { prompt: `${story}Her name`, sampler: createSampler({ temperature: 0.9, seed: 4 }) },
      { prompt: `${story}As JSON:`, sampler: createSampler({ seed: 5, processors: [grammar.processor] }) },
    ];
    return await Promise.all(
      requests.map(async (request) => (await generate(target, { ...request, maxTokens: 16 })).text),
    );
  };
  const texts = await run(model);
  expect(texts).toEqual(await run(whole));
  expect(texts[2]).toMatch(/^\s*\{\s*"name"/);
  expect(model.counters().prefixRows).toBeGreaterThan(100);
});

test("each operation's time is under its name in the whole plan", async () => {
  const source = fixture('tiny/llama');
  await using model = await split([oneThread(), (await served(source)).stage]).load(source);
  await using whole = await oneThread().load(source);
  const timed = async (target: Model) => {
    target.profileOperations(true);
    await target.createSequence().step(tokensOf(70));
    return target
      .counters()
      .operations.filter(({ name, ms }) => name.startsWith('matmul') && ms > 0)
      .map(({ index, name }) => [index, name]);
  };
  expect(await timed(model)).toEqual(await timed(whole));
});
