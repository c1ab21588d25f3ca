// npm run bench:speculation [-- --rounds n] [prose] [streams] [rewrite] [model]
// Decode speed with drafters, and with eight streams, against the plain loop in turns. All models are Q8_0.
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { generate, type GenerateOptions, type Model } from '@tokenstep/core';
import { createSampler, type SamplerState } from '@tokenstep/sampler';
import { lookupDrafter, modelDrafter } from '@tokenstep/speculative';
import { printTable, spread } from './statistics';

type Options = GenerateOptions<SamplerState>;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' } },
});
const backend = cpu();
const load = (size: string): Promise<Model> =>
  backend.load(`hf:HuggingFaceTB/SmolLM2-${size}-Instruct`, { quantize: 'q8_0' });
const read = (name: string): string => readFileSync(new URL(`prompts/${name}.txt`, import.meta.url), 'utf8').trim();
const ask = (content: string): Options => ({ messages: [{ role: 'user', content }] });

/** Runs the requests at once. The clock starts when every prefill is done, and counts the tokens after that. */
async function decode(model: Model, requests: Options[]): Promise<{ tokens: number; ms: number; text: string }> {
  const begun = new Set<number>();
  let [tokens, started] = [0, 0];
  const onChunk = (index: number, count: number): void => {
    if (begun.size === requests.length) tokens += count;
    else if (begun.add(index).size === requests.length) started = performance.now();
  };
  const results = await Promise.all(
    requests.map((request, index) =>
      generate(model, { ...request, onChunk: (chunk) => onChunk(index, chunk.tokens.length) }),
    ),
  );
  return { tokens, ms: performance.now() - started, text: results[0].text };
}

/** Each request plain, and then as `change` has it. Throws if that changes the text. */
async function compare(
  name: string,
  model: Model,
  requests: Options[],
  change: (request: Options) => Options[],
): Promise<string[]> {
  const rounds: number[][] = [];
  while (rounds.length < Number(values.rounds)) {
    const totals = [0, 1].map(() => ({ tokens: 0, ms: 0 }));
    for (const request of requests) {
      const runs = [await decode(model, [request]), await decode(model, change(request))];
      if (runs[0].text !== runs[1].text) throw new Error(`${name} changed the text.`);
      runs.forEach(
        ({ tokens, ms }, side) => (totals[side] = { tokens: totals[side].tokens + tokens, ms: totals[side].ms + ms }),
      );
    }
    const [plain, changed] = totals.map(({ tokens, ms }) => (1000 * tokens) / ms);
    rounds.push([plain, changed, changed / plain]);
  }
  return [
    name,
    ...[1, 1, 2].map((digits, column) =>
      spread(
        rounds.map((round) => round[column]),
        digits,
      ),
    ),
  ];
}

const lines = (name: string, options: Options): Options[] =>
  read(name)
    .split('\n')
    .map((line) => ({ ...ask(line), ...options }));
const warm = createSampler({ temperature: 0.7, seed: 1 });
const withLookup = (request: Options): Options[] => [{ ...request, drafter: lookupDrafter() }];
const wanted = (name: string): boolean => positionals.length === 0 || positionals.includes(name);
const table: string[][] = [];

{
  await using model = await load('360M');
  if (wanted('prose')) {
    table.push(
      await compare('Lookup, free prose (360M)', model, lines('prose', { maxTokens: 160, sampler: warm }), withLookup),
    );
  }
  if (wanted('streams')) {
    const eight = (request: Options): Options[] =>
      Array.from({ length: 8 }, (_, index) => ({ ...request, seed: 1 + index }));
    table.push(
      await compare(
        '8 streams, in total (360M)',
        model,
        lines('prose', { maxTokens: 64, ignoreEos: true, sampler: warm }),
        eight,
      ),
    );
  }
}
if (wanted('rewrite')) {
  // The smaller models copy the file without making the edit.
  await using model = await load('1.7B');
  table.push(
    await compare('Lookup, rewriting a file (1.7B)', model, [{ ...ask(read('rewrite')), maxTokens: 320 }], withLookup),
  );
}
if (wanted('model')) {
  await using large = await load('1.7B');
  await using small = await load('135M');
  const drafter = modelDrafter(small);
  for (const [name, sampler] of [
    ['greedy', undefined],
    ['temperature 0.7', warm],
  ] as const) {
    table.push(
      await compare(`135M for 1.7B, chat, ${name}`, large, lines('chat', { maxTokens: 64, sampler }), (request) => [
        { ...request, drafter },
      ]),
    );
  }
}
printTable(['Work', 'Plain, tokens/s', 'Changed, tokens/s', 'Ratio'], table);
