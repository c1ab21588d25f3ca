import { cpu, supportedIsas } from '@tokenstep/backend-cpu';
import { chat } from '@tokenstep/chat';
import { choose, embed, generate, rerank, type Model } from '@tokenstep/core';
import { conformanceSuite } from '@tokenstep/core/testing';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { editedModel, EXPECTED, expectNear, tiny } from '../../../test/support/retrieval';
import { fixture } from '../../../test/support/sources';
import { stated } from '../../../test/support/stated-limits';
import { assertSameVectors, withLongContext } from '../../backend-cuda/test/suite/encoders';

const { texts, query, documents, longQuery } = EXPECTED;
const backend = cpu({ threads: 2 });
const truncate = true;
/** A decoder keeps its keys and values as float16. */
const toleranceOf = (name: string) => (name === 'qwen3' ? 1e-3 : 2e-5);

describe.each(['bert', 'xlm-roberta', 'qwen3'])('%s', (name) => {
  test('a folder embeds as sentence-transformers does, with its pooling, prompts and limit', async () => {
    await using model = await backend.load(tiny(name));
    expectNear(await embed(model, texts, { truncate }), EXPECTED[name].plain, toleranceOf(name));
    for (const promptName of ['query', 'document'])
      expectNear(await embed(model, [texts[0]], { promptName }), EXPECTED[name][promptName], toleranceOf(name));
  });

  test('a GGUF file has the same vectors, given what the converter leaves out', async () => {
    await using folder = await backend.load(tiny(name));
    await using model = await backend.load(tiny(`${name}.gguf`));
    const { maxTokens, normalize, pooling } = folder.info.retrieval ?? {};
    expect(model.info.retrieval).toMatchObject({ pooling, normalize: true, maxTokens: 600 });
    const vectors = await embed(model, texts, { truncate, maxTokens, normalize });
    expectNear(vectors, EXPECTED[name].plain, toleranceOf(name));
  });

  test.each([undefined, 'q8_0'] as const)(
    'batch, threads and instruction set change no bit at %s',
    async (quantize) => {
      await using reference = await cpu({ isa: 'scalar', threads: 1 }).load(tiny(name), { quantize });
      for (const isa of supportedIsas()) {
        await using model = await cpu({ isa, threads: 3 }).load(tiny(name), { quantize });
        await assertSameVectors(model, reference);
      }
    },
  );

  test('keeps the rules of the conformance suite', async () => {
    for (const { run } of conformanceSuite(() => backend.load(tiny(name)))) await run();
  });

  test('refuses to generate, to step and to rerank', async () => {
    await using model = await backend.load(tiny(name));
    await expectError(
      generate(model, { messages: [{ role: 'user', content: 'a' }] }),
      'UNSUPPORTED_MODEL',
      'call embed',
    );
    await expectError(chat(model, { messages: [{ role: 'user', content: 'a' }] }), 'UNSUPPORTED_MODEL', 'call embed');
    await expectError(choose(model, 'a', [' b']), 'UNSUPPORTED_MODEL', 'call embed');
    await expectError(() => model.createSequence(), 'UNSUPPORTED_MODEL', 'call embed');
    await expectError(rerank(model, 'a', ['b']), 'UNSUPPORTED_MODEL', 'cross-encoder');
  });

  test('many short texts fill each batch, within a short queue', async () => {
    await using model = await backend.load(tiny(name), { scheduler: { batchRows: 128, maxQueue: 200 } });
    const many = Array.from({ length: 300 }, (_, index) => ({ tokens: [5, 6, 7, index % 100] }));
    await model.pool(many, { pooling: 'mean' });
    expect(model.counters().batchSizes.reduce((sum, count) => sum + count)).toBe(Math.ceil((300 * 4) / 128));
    expect(model.cacheUsage()).toMatchObject({ pages: 0, idlePages: 0 });
  });
});

describe('a variant', () => {
  test.each(['bert', 'bert.gguf', 'qwen3', 'qwen3.gguf'])(
    'of %s embeds as PEFT does, beside its base',
    async (name) => {
      const family = name.replace('.gguf', '');
      await using model = await backend.load(tiny(name));
      const tuned = await model.adapt({ lora: tiny(`${family}-lora`) });
      const [plain, adapted] = await Promise.all([model, tuned].map((each) => embed(each, texts.slice(0, 4))));
      expectNear(plain, EXPECTED[family].plain.slice(0, 4), toleranceOf(family));
      // An adapter's matrices are kept as float16.
      expectNear(adapted, EXPECTED[`${family}-lora`].plain.slice(0, 4), 1e-3);
      expect(Math.max(...adapted[0].map((value, index) => Math.abs(value - plain[0][index])))).toBeGreaterThan(0.02);
    },
  );

  test.each(['xlm-roberta-reranker', 'xlm-roberta-reranker.gguf'])('of %s scores as PEFT does', async (name) => {
    await using model = await backend.load(tiny(name));
    const tuned = await model.adapt({ lora: tiny('xlm-roberta-reranker-lora') });
    const { scores } = EXPECTED['xlm-roberta-reranker-lora'];
    expectNear([await rerank(tuned, query, documents, { truncate })], [scores], 2e-4);
    expect(Math.abs(scores[0] - EXPECTED['xlm-roberta-reranker'].scores[0])).toBeGreaterThan(2e-3);
  });

  test("that steers an encoder's last layer moves every vector by as much", async () => {
    await using model = await backend.load(tiny('bert'));
    const vector = Array.from({ length: model.info.hiddenSize }, (_, index) => index / 8);
    const steered = await model.adapt({ steer: [{ layer: model.info.layers, vector }] });
    const [[plain], moved] = await Promise.all(
      [model, steered].map((each) => embed(each, [query], { normalize: false })),
    );
    expectNear(moved, [vector.map((value, index) => value + plain[index])], 1e-5);
  });
});

describe('rerank', () => {
  test.each(['bert-reranker', 'xlm-roberta-reranker', 'xlm-roberta-reranker.gguf'])(
    '%s scores as sentence-transformers does, and cuts the longer text of a pair first',
    async (name) => {
      await using model = await backend.load(tiny(name));
      const expected = EXPECTED[name.replace('.gguf', '')];
      expectNear([await rerank(model, query, documents, { truncate })], [expected.scores], 2e-5);
      expectNear([await rerank(model, longQuery, [documents[2]], { truncate })], [expected.longQuery], 2e-5);
    },
  );

  test('a score depends on no other document, and may be a logit or its sigmoid', async () => {
    await using model = await backend.load(tiny('bert-reranker'));
    const many = Array.from({ length: 150 }, (_, index) => `${'the sea '.repeat(index % 9)}${index}`);
    const logits = await rerank(model, query, many);
    expect(await rerank(model, query, [many[140]])).toEqual([logits[140]]);
    const [share] = await rerank(model, query, [many[0]], { scores: 'sigmoid' });
    expect(share).toBeCloseTo(1 / (1 + Math.exp(-logits[0])), 12);
  });

  test('a cross-encoder refuses other work, and a pair that is too long', async () => {
    await using model = await backend.load(tiny('bert-reranker'));
    await expectError(embed(model, ['a']), 'UNSUPPORTED_MODEL', 'call rerank');
    await expectError(generate(model, { prompt: 'a' }), 'UNSUPPORTED_MODEL', 'call rerank');
    await expectError(rerank(model, query, documents), 'CONTEXT_OVERFLOW', /^Document 2.* 600: .*truncate/);
    await expectError(rerank(model, [query] as never, documents), 'INVALID_ARGUMENT', 'query');
  });
});

describe('embed', () => {
  test('a text that is too long is refused before any work, unless it may be cut', async () => {
    await using model = await backend.load(tiny('bert'));
    await expectError(
      embed(model, ['a', documents[2]]),
      'CONTEXT_OVERFLOW',
      /^Text 1 has \d+ tokens .* 560: .*truncate/,
    );
    expect(model.counters().rows).toBe(0);
    expect(await embed(model, ['a a a a a'], { maxTokens: 4, truncate })).toEqual(await embed(model, ['a a']));
  });

  test('a text of 8,192 tokens runs, and its first token sees its last', async () => {
    await withLongContext(8192, async (path) => {
      await using model = await backend.load(path);
      const text = (last: number) => ({ tokens: Array.from({ length: 8192 }, (_, row) => (row < 8191 ? 9 : last)) });
      const [one, short, other] = await model.pool([text(10), { tokens: [9] }, text(11)], { pooling: 'cls' });
      expect([...one, ...short].every(Number.isFinite)).toBe(true);
      expect(one).not.toEqual(other);
    });
  });

  test('a longer table of positions is used only as far as a batch reaches', async () => {
    await withLongContext(9000, async (path) => {
      await using model = await backend.load(path);
      expect([model.info.contextLength]).toEqual(stated('Positions of an encoder').figures);
      await expectError(embed(model, ['a '.repeat(8191)]), 'CONTEXT_OVERFLOW', '8193');
    });
  });

  test('a language model embeds only when it is told how to pool, and goes on generating', async () => {
    await using model = await backend.load(fixture('tiny/gpt2'));
    await expectError(embed(model, ['a']), 'UNSUPPORTED_MODEL', /pass pooling/);
    const options = { prompt: texts[0], maxTokens: 8 };
    const alone = await generate(model, options);
    const [beside, [mean]] = await Promise.all([
      generate(model, options),
      embed(model, texts.slice(3, 4), { pooling: 'mean' }),
    ]);
    expect(beside.tokens).toEqual(alone.tokens);
    expect(Math.hypot(...mean)).toBeCloseTo(1, 6);
  });

  test('a default prompt applies, with its special tokens, while a text makes none', async () => {
    const settings = { prompts: { passage: 'a [SEP]' }, default_prompt_name: 'passage' };
    await using model = await backend.load(editedModel('bert', { 'config_sentence_transformers.json': settings }));
    const spelled = await embed(model, ['a [SEP] sea'], { prompt: '', parseSpecial: true });
    expect(await embed(model, ['sea'])).toEqual(spelled);
    expect(await embed(model, ['sea'], { promptName: 'document' })).toEqual(spelled);
    expect(await embed(model, ['a [SEP] sea'], { prompt: '' })).not.toEqual(spelled);
  });

  test('do_lower_case applies to a cased tokenizer', async () => {
    const edit = { 'sentence_bert_config.json': { do_lower_case: true } };
    await using lowering = await backend.load(editedModel('xlm-roberta', edit));
    await using cased = await backend.load(tiny('xlm-roberta'));
    expect(await embed(lowering, ['The River'])).toEqual(await embed(cased, ['the river']));
  });

  test.each<[string, (model: Model) => Promise<unknown>]>([
    ['array of strings', (model) => embed(model, 'text' as never)],
    ['texts[1]', (model) => embed(model, ['a', 2] as never)],
    ['use truncate', (model) => embed(model, ['a'], { truncation: true } as never)],
    ['true or false', (model) => embed(model, ['a'], { truncate: 5 } as never)],
    ['promptName', (model) => embed(model, ['a'], { promptName: 'querry' })],
    ['only one of', (model) => embed(model, ['a'], { prompt: 'a', promptName: 'query' })],
    ['pooling', (model) => embed(model, ['a'], { pooling: 'max' as never })],
    ['from 1 to 600', (model) => embed(model, ['a'], { maxTokens: 601 })],
    ['at least 2', (model) => embed(model, ['a'], { maxTokens: 1, truncate })],
    ['token type', (model) => model.pool([{ tokens: [5], types: [2] }], { pooling: 'cls' })],
  ])('a bad argument is named: %s', async (message, call) => {
    await using model = await backend.load(tiny('bert'));
    await expectError(call(model), 'INVALID_ARGUMENT', message);
  });

  test('no texts give no vectors, and disposing of the model ends a call', async () => {
    const model = await backend.load(tiny('bert'));
    expect(await embed(model, [])).toEqual([]);
    const pooled = model.pool(new Array(1000).fill({ tokens: [5, 6, 7] }), { pooling: 'cls' });
    await Promise.all([expectError(pooled, 'DISPOSED'), model.dispose()]);
  });
});
