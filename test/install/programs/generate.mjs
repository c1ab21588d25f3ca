// Generates from the model that is given: freely, and then under a grammar.
import { cpu } from '@tokenstep/backend-cpu';
import { generate } from '@tokenstep/core';
import { compileGrammar } from '@tokenstep/grammar';
import { createSampler } from '@tokenstep/sampler';

// No top-level await, which a CommonJS bundle cannot have.
void cpu({ threads: 2 })
  .load(process.argv[2])
  .then(async (model) => {
    const { processor } = await compileGrammar(model, { regex: '[a-z]{12}' });
    for (const processors of [[], [processor]]) {
      const sampler = createSampler({ temperature: 1, seed: 7, processors });
      const { text, tokens } = await generate(model, { prompt: 'Once upon a time', maxTokens: 16, sampler });
      console.log(JSON.stringify({ tokens, text }));
    }
  });
