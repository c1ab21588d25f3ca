import { cpu } from '@tokenstep/backend-cpu';
import { generate } from '@tokenstep/core';
import { compileGrammar } from '@tokenstep/grammar';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { median, printTable, seconds, spread } from '../statistics';

/** After one round that warms up. */
const ROUNDS = 31;
const TOKENS = 128;

const city = {
  properties: {
    name: { type: 'string', maxLength: 30 },
    population: { type: 'integer' },
    known_for: { type: 'string' },
  },
  required: ['name', 'population', 'known_for'],
};
const schema = { properties: { cities: { items: city, minItems: 20 } }, required: ['cities'] };
const messages = [
  { role: 'user', content: 'List some cities in JSON, with the population and what each is known for.' },
];

const SAMPLERS: [string, SamplerOptions][] = [
  ['Greedy', { temperature: 0 }],
  ['Top-k 40', { temperature: 0.8, topK: 40, seed: 1 }],
  ['Top-p 0.9', { temperature: 0.8, topP: 0.9, seed: 1 }],
];

/** The speed of decoding under a schema, over that of decoding as many tokens freely. */
export async function timeDecoding(): Promise<void> {
  await using model = await cpu().load('hf:HuggingFaceTB/SmolLM2-135M-Instruct', { quantize: 'q8_0' });
  const rows = [];
  for (const [name, options] of SAMPLERS) {
    const [free, masked, drafted]: number[][] = [[], [], []];
    for (let round = 0; round <= ROUNDS; round++) {
      const request = { messages, maxTokens: TOKENS };
      const underSchema = async (drafts: boolean): Promise<void> => {
        using grammar = await compileGrammar(model, {
          schema: { ...schema, $comment: `${name} ${round} ${String(drafts)}` },
        });
        const sampler = createSampler({ ...options, processors: [grammar.processor] });
        await generate(model, { ...request, sampler, drafter: drafts ? grammar.drafter : undefined });
      };
      const plain = await seconds(() =>
        generate(model, { ...request, sampler: createSampler(options), ignoreEos: true }),
      );
      const [without, withDrafter] = [await seconds(() => underSchema(false)), await seconds(() => underSchema(true))];
      if (round === 0) continue;
      free.push(TOKENS / plain);
      masked.push(plain / without);
      drafted.push(plain / withDrafter);
    }
    rows.push([name, median(free).toFixed(0), spread(masked, 3), spread(drafted, 2)]);
  }
  console.log('\nSmolLM2-135M in Q8_0');
  printTable(['Sampler', 'Free tokens a second', 'Under a schema', 'With its drafter'], rows);
}
