// Real weights on the GPU and on the CPU, by one hash of all that each computes.
import { createHash } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { generate, type Backend } from '@tokenstep/core';
import { formatTable } from '../statistics';
import { TOP_K } from '../rates';

const QUESTION = 'Why is the sky blue? Answer in a few sentences.';

/** Of a greedy and a sampled answer, and then of the logits of those texts, in steps of every size up to a batch. */
async function resultsOn(backend: Backend, file: string): Promise<string[]> {
  await using model = await backend.load(file);
  const request = { messages: [{ role: 'user', content: QUESTION }], maxTokens: 128, ignoreEos: true };
  const answers = [await generate(model, request), await generate(model, { ...request, sampler: TOP_K })];
  const tokens = answers.flatMap((answer) => answer.tokens);
  const hash = createHash('sha256').update(Int32Array.from(tokens));
  using sequence = model.createSequence();
  for (let rows = 1; rows <= tokens.length; rows *= 2) {
    await sequence.step(tokens.slice(0, rows), { logits: 'all' });
    for (let row = 0; row < rows; row++) hash.update(sequence.logits(row));
    sequence.commit();
  }
  console.error(`${backend.name}: ${JSON.stringify(answers[0].text.slice(0, 200))}`);
  return [
    backend.name,
    String(model.info.layers),
    String(model.info.vocabSize),
    `\`${hash.digest('hex').slice(0, 16)}\``,
  ];
}

/** @param parts - One model, or the pieces that `split` has cut its file into. */
export async function checkRealWeights(gpu: Backend, parts: readonly string[], folder: string): Promise<string> {
  const file = parts.length > 1 ? join(folder, 'joined.gguf') : parts[0];
  if (parts.length > 1) for (const part of parts) appendFileSync(file, readFileSync(part));
  const rows = [await resultsOn(gpu, file), await resultsOn(cpu(), file)];
  const table = formatTable(['Backend', 'Layers', 'Vocabulary', 'Hash of 256 tokens and 511 rows of logits'], rows);
  if (rows[0].at(-1) !== rows[1].at(-1)) throw new Error(`The GPU does not give the CPU's bits:\n${table}`);
  return `## Real weights\n\nThe model is ${basename(parts[0]).replace(/\.gguf.*/, '')}.\n\n${table}`;
}
