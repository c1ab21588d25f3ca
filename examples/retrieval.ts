// Retrieval with reranking. Vectors find a few candidates quickly, and a cross-encoder then reads each beside the query.
import { cpu } from '@tokenstep/backend-cpu';
import { embed, rerank } from '@tokenstep/core';

const backend = cpu();
await using embedder = await backend.load(process.argv.at(2) ?? 'hf:sentence-transformers/all-MiniLM-L6-v2');
await using reranker = await backend.load(process.argv.at(3) ?? 'hf:cross-encoder/ms-marco-MiniLM-L6-v2');

const query = 'How many people live in Berlin?';
const documents = [
  'Bread needs flour, water, salt and time.',
  'Berlin is well known for its museums.',
  'The German capital has about 3.7 million inhabitants.',
  'A cat sleeps for most of the day.',
  'Many people in Berlin go to work by bicycle.',
  'The Pacific is the largest ocean.',
];

// The documents' vectors do not depend on the query, so a real program stores them.
const vectors = await embed(embedder, documents, { promptName: 'document' });
const [wanted] = await embed(embedder, [query], { promptName: 'query' });
const similarity = (vector: Float32Array): number => vector.reduce((sum, value, at) => sum + value * wanted[at], 0);
const candidates = documents
  .map((text, index) => ({ text, similarity: similarity(vectors[index]) }))
  .sort((a, b) => b.similarity - a.similarity)
  .slice(0, 3)
  .map(({ text }) => text);

const scores = await rerank(reranker, query, candidates);
const ranked = candidates.map((text, index) => ({ text, score: scores[index] })).sort((a, b) => b.score - a.score);
for (const { score, text } of ranked) console.log(score.toFixed(3), text);
