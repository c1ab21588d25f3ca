// Samples several answers from one prefill, and ranks them by how likely the model finds them.
import { generateMany } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { load } from './load';

await using model = await load();
const answers = await generateMany(model, {
  messages: [{ role: 'user', content: 'What is the capital of France?' }],
  sampler: createSampler({ temperature: 1.2, seed: 1 }),
  n: 4,
  maxTokens: 24,
  logprobs: 0,
});

const ranked = answers
  .map(({ text, logprobs = [] }) => ({
    text,
    mean: logprobs.reduce((sum, { logprob }) => sum + logprob, 0) / logprobs.length,
  }))
  .sort((a, b) => b.mean - a.mean);
for (const { mean, text } of ranked) console.log(mean.toFixed(3), JSON.stringify(text));
