import { cpu } from '@tokenstep/backend-cpu';
import { embed, rerank } from '@tokenstep/core';
import * as six from 'ai';
import * as seven from 'ai-7';
import { expect, test, vi } from 'vitest';
import { tiny } from '../../../test/support/retrieval';
import { createTokenstep } from '../src';

vi.stubGlobal('AI_SDK_LOG_WARNINGS', false);

const backend = cpu({ threads: 1 });
const models = { bert: await backend.load(tiny('bert')), ranker: await backend.load(tiny('bert-reranker')) };
const [v3, v4] = [createTokenstep({ models }), createTokenstep({ models, specificationVersion: 'v4' })];
const values = ['the cat sleeps', 'a dog', 'where is the river?'];

test("both versions of the SDK get embed's vectors", async () => {
  const settings = { prompt: 'query: ' };
  const expected = (await embed(models.bert, values, settings)).map((vector) => [...vector]);
  const results = [
    await six.embedMany({ model: v3.embeddingModel('bert', settings), values }),
    await seven.embedMany({ model: v3.embeddingModel('bert', settings), values }),
    await seven.embedMany({ model: v4.embeddingModel('bert', settings), values }),
  ];
  for (const { embeddings, usage, warnings } of results) {
    expect([embeddings, warnings]).toEqual([expected, []]);
    expect(usage.tokens).toBeGreaterThan(3 * values.length);
  }
});

test('both versions get the best documents first', async () => {
  const scores = await rerank(models.ranker, 'a river', values);
  const expected = values.toSorted((a, b) => scores[values.indexOf(b)] - scores[values.indexOf(a)]).slice(0, 2);
  const call = { query: 'a river', documents: values, topN: 2 };
  expect((await six.rerank({ ...call, model: v3.rerankingModel('ranker') })).rerankedDocuments).toEqual(expected);
  expect((await seven.rerank({ ...call, model: v4.rerankingModel('ranker') })).rerankedDocuments).toEqual(expected);
});

test('a setting that has no effect gives a warning, and the wrong kind of model an error', async () => {
  const { warnings } = await six.embed({ model: v3.embeddingModel('bert'), value: 'a', headers: { 'x-a': 'b' } });
  expect(warnings).toMatchObject([{ type: 'unsupported', feature: 'headers' }]);
  await expect(six.embed({ model: v3.embeddingModel('ranker'), value: 'a' })).rejects.toThrow('cross-encoder');
});
