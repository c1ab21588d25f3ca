import { createOpenAI } from '@ai-sdk/openai';
import { OpenAIEmbeddings } from '@langchain/openai';
import { cpu } from '@tokenstep/backend-cpu';
import { embed, rerank } from '@tokenstep/core';
import { embedMany } from 'ai';
import { expect, test } from 'vitest';
import { tiny } from '../../../test/support/retrieval';
import { fixture } from '../../../test/support/sources';
import { ask, post, serving } from './serving';

const backend = cpu({ threads: 1 });
const [encoder, crossEncoder, decoder] = await Promise.all(
  [tiny('bert'), tiny('bert-reranker'), fixture('tiny/llama')].map((source) => backend.load(source)),
);
const texts = ['the cat sleeps', 'a dog', 'where is the river?'];
const vectors = (await embed(encoder, texts)).map((vector) => [...vector]);

async function answerOf(model: typeof encoder, route: string, body: object) {
  const response = await (await serving(model)).handler(post(body, {}, `/v1/${route}`));
  return { status: response.status, ...((await response.json()) as object) };
}

test("real clients get embed's vectors at their defaults, in base64 or as floats", async () => {
  const { client, url } = await serving(encoder);
  const { data, usage } = await client.embeddings.create({ model: 'm', input: texts });
  expect(data).toEqual(vectors.map((embedding, index) => ({ object: 'embedding', index, embedding })));
  const count = texts.flatMap((text) => [...encoder.tokenizer.encode(text, { bos: false }), 'CLS', 'SEP']).length;
  expect(usage).toEqual({ prompt_tokens: count, total_tokens: count });

  const one = await client.embeddings.create({ model: 'm', input: texts[1], encoding_format: 'float' });
  expect(one.data[0].embedding).toEqual(vectors[1]);
  const connection = { apiKey: 'none', baseURL: `${url}/v1` };
  expect((await embedMany({ model: createOpenAI(connection).embedding('m'), values: texts })).embeddings).toEqual(
    vectors,
  );
  const langChain = new OpenAIEmbeddings({ model: 'm', apiKey: 'none', configuration: connection });
  expect(await langChain.embedDocuments(texts)).toEqual(vectors);
});

test('documents are ranked best first, with scores from 0 to 1', async () => {
  const scores = await rerank(crossEncoder, 'a river', texts, { scores: 'sigmoid' });
  const best = [0, 1, 2].sort((a, b) => scores[b] - scores[a]);
  const results = best.map((index) => ({ index, relevance_score: scores[index] }));
  expect(await answerOf(crossEncoder, 'rerank', { query: 'a river', documents: texts })).toMatchObject({
    results: results.map((result) => ({ ...result, document: { text: texts[result.index] } })),
    usage: { total_tokens: expect.any(Number) },
  });
  const brief = { query: 'a river', documents: texts.map((text) => ({ text })), top_n: 2, return_documents: false };
  expect(await answerOf(crossEncoder, 'rerank', brief)).toHaveProperty('results', results.slice(0, 2));
});

test('a text that is too long is refused by its index, unless it may be truncated', async () => {
  const input = ['a dog', 'the cat '.repeat(2000)];
  expect(await answerOf(encoder, 'embeddings', { input })).toMatchObject({
    status: 400,
    error: { code: 'context_length_exceeded', param: 'input', message: expect.stringContaining('Text 1') },
  });
  expect(await answerOf(encoder, 'embeddings', { input, truncate: true })).toMatchObject({ status: 200 });
});

test.for<[string, typeof encoder, string, object, string]>([
  ["another vocabulary's tokens", encoder, 'embeddings', { input: [[9906, 1917]] }, 'input[0]'],
  ['no texts', encoder, 'embeddings', { input: [] }, 'input'],
  ['fewer dimensions', encoder, 'embeddings', { input: 'a', dimensions: 2 }, 'dimensions'],
  ['embedding with a chat model', decoder, 'embeddings', { input: 'a' }, 'model'],
  ['embedding with a cross-encoder', crossEncoder, 'embeddings', { input: 'a' }, 'model'],
  ['reranking with an embedding model', encoder, 'rerank', { query: 'a', documents: ['b'] }, 'model'],
  ['chatting with an encoder', encoder, 'chat/completions', ask, 'model'],
])('%s is a 400 that names the parameter', async ([, model, route, body, param]) => {
  expect(await answerOf(model, route, body)).toMatchObject({ status: 400, error: { param } });
});
