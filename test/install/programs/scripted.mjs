// Samples and speculates with no Node API.
import { generate } from '@tokenstep/core';
import { reply, scriptedBackend } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { lookupDrafter } from '@tokenstep/speculative';

const prompt = 'Say: the cat sat on the mat, and the cat sat on the hat.';
const echo = await scriptedBackend({ script: reply(prompt) }).load('any');
const { text, speculation } = await generate(echo, {
  messages: [{ role: 'user', content: prompt }],
  drafter: lookupDrafter(),
});

const sampler = createSampler({ temperature: 1.5, topP: 0.95, seed: 7 });
const { tokens } = await generate(await scriptedBackend().load('any'), { prompt, maxTokens: 64, sampler });
console.log(JSON.stringify({ text, hasAccepted: Boolean(speculation?.accepted), tokens }));
