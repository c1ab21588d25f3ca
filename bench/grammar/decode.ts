import { cpu } from '@tokenstep/backend-cpu';
import { stream, type Token } from '@tokenstep/core';
import { compileGrammar } from '@tokenstep/grammar';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { median, printTable, spread } from '../statistics';

/** After one round that warms up. */
const ROUNDS = 15;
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

/** One generation, and the time that it has taken so far. */
interface Runner {
  readonly chunks: AsyncIterator<{ readonly tokens: readonly Token[] }>;
  tokens: number;
  ms: number;
}

/** The speed of decoding under a schema, with its compiling, over that of decoding as many tokens freely. */
export async function timeDecoding(): Promise<void> {
  await using model = await cpu().load('hf:HuggingFaceTB/SmolLM2-135M-Instruct', { quantize: 'q8_0' });
  const request = { messages, maxTokens: TOKENS };

  async function* underSchema(options: SamplerOptions, drafts: boolean, $comment: string): Runner['chunks'] {
    // The comment keeps the grammar, and its masks, from coming out of the cache.
    using grammar = await compileGrammar(model, { schema: { ...schema, $comment } });
    const sampler = createSampler({ ...options, processors: [grammar.processor] });
    yield* stream(model, { ...request, sampler, drafter: drafts ? grammar.drafter : undefined });
  }

  const rows = [];
  for (const [name, options] of SAMPLERS) {
    const [free, masked, drafted]: number[][] = [[], [], []];
    for (let round = 0; round <= ROUNDS; round++) {
      const [freeMs, maskedMs, draftedMs] = await inLockstep([
        stream(model, { ...request, sampler: createSampler(options), ignoreEos: true })[Symbol.asyncIterator](),
        underSchema(options, false, `${name} ${round}`),
        underSchema(options, true, `${name} ${round} with drafts`),
      ]);
      if (round === 0) continue;
      free.push((1000 * TOKENS) / freeMs);
      masked.push(freeMs / maskedMs);
      drafted.push(freeMs / draftedMs);
    }
    rows.push([name, median(free).toFixed(0), spread(masked, 3), spread(drafted, 2)]);
  }
  console.log('\nSmolLM2-135M in Q8_0');
  printTable(['Sampler', 'Free tokens a second', 'Under a schema', 'With its drafter'], rows);
}

/** Takes one chunk at a time from the generation that is furthest behind, so that a busy machine slows all alike. */
async function inLockstep(generations: readonly Runner['chunks'][]): Promise<number[]> {
  const runners = generations.map((chunks): Runner => ({ chunks, tokens: 0, ms: 0 }));
  const running = new Set(runners);
  while (running.size > 0) {
    const runner = [...running].reduce((last, other) => (other.tokens < last.tokens ? other : last));
    const started = performance.now();
    const next = await runner.chunks.next();
    runner.ms += performance.now() - started;
    if (next.done) running.delete(runner);
    else runner.tokens += next.value.tokens.length;
  }
  if (runners.some(({ tokens }) => tokens !== TOKENS)) throw new Error('A generation ended early.');
  return runners.map(({ ms }) => ms);
}
