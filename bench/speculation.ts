// npm run bench:speculation [-- --rounds n] [--model source] [prose] [batch] [streams] [rewrite] [draft-model]
// Decode speed with drafters, and with eight streams, against the plain loop in turns. All models are Q8_0, unless
// --model names one to use in every row. With no row named, it runs all but draft-model, in about four minutes.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { generate, type Drafter, type GenerateOptions, type Model } from '@tokenstep/core';
import { createSampler, type SamplerState } from '@tokenstep/sampler';
import { chooseDrafter, modelDrafter } from '@tokenstep/speculative';
import { printTable, spread } from './statistics';

type Options = GenerateOptions<SamplerState>;

const USUAL_ROWS = ['prose', 'batch', 'streams', 'rewrite'];
const ROWS = [...USUAL_ROWS, 'draft-model'];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' }, model: { type: 'string' } },
});
const unknown = positionals.find((name) => !ROWS.includes(name));
if (unknown !== undefined) throw new Error(`There is no row ${unknown}: choose from ${ROWS.join(', ')}.`);
const wanted = (name: string): boolean => (positionals.length > 0 ? positionals : USUAL_ROWS).includes(name);

const backend = cpu();
const smolLm = (size: string): Promise<Model> =>
  backend.load(`hf:HuggingFaceTB/SmolLM2-${size}-Instruct`, { quantize: 'q8_0' });
const load = (size: string): Promise<Model> => (values.model ? backend.load(values.model) : smolLm(size));
const named = (work: string, size: string): string => `${work} (${values.model ? basename(values.model) : size})`;
const read = (name: string): string => readFileSync(new URL(`prompts/${name}.txt`, import.meta.url), 'utf8').trim();
const ask = (content: string): Options => ({ messages: [{ role: 'user', content }] });

interface Run {
  readonly tokens: number;
  readonly ms: number;
  readonly text: string;
  readonly drafted: number;
  readonly accepted: number;
  readonly steps: number;
}

/** Runs the requests at once. The clock starts when every prefill is done, and counts the tokens after that. */
async function decode(model: Model, requests: Options[]): Promise<Run> {
  const begun = new Set<number>();
  let [tokens, started] = [0, 0];
  const onChunk = (index: number, count: number): void => {
    if (begun.size === requests.length) tokens += count;
    else if (begun.add(index).size === requests.length) started = performance.now();
  };
  model.resetCounters();
  const results = await Promise.all(
    requests.map((request, index) =>
      generate(model, { ...request, onChunk: (chunk) => onChunk(index, chunk.tokens.length) }),
    ),
  );
  return {
    tokens,
    ms: performance.now() - started,
    text: results[0].text,
    drafted: sum(results, ({ speculation }) => speculation?.drafted ?? 0),
    accepted: sum(results, ({ speculation }) => speculation?.accepted ?? 0),
    steps: model.counters().steps,
  };
}

function sum<Item>(items: readonly Item[], valueOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

/** Each group of requests plain, and then as `change` has it. Throws if that changes the text. */
async function compare(
  name: string,
  model: Model,
  groups: Options[][],
  change: (group: Options[]) => Options[],
): Promise<string[]> {
  const speeds: { plain: number; changed: number }[] = [];
  const everyChanged: Run[] = [];
  const speedOf = (runs: Run[]): number => (1000 * sum(runs, (run) => run.tokens)) / sum(runs, (run) => run.ms);
  while (speeds.length < Number(values.rounds)) {
    const plain: Run[] = [];
    const changed: Run[] = [];
    for (const [index, group] of groups.entries()) {
      plain.push(await decode(model, group));
      changed.push(await decode(model, change(group)));
      if (plain[index].text !== changed[index].text) throw new Error(`${name} changed the text.`);
    }
    speeds.push({ plain: speedOf(plain), changed: speedOf(changed) });
    everyChanged.push(...changed);
  }
  const inRound = (key: 'accepted' | 'drafted' | 'steps'): string =>
    (sum(everyChanged, (run) => run[key]) / speeds.length).toFixed(0);
  return [
    name,
    spread(
      speeds.map(({ plain }) => plain),
      1,
    ),
    spread(
      speeds.map(({ changed }) => changed),
      1,
    ),
    spread(
      speeds.map(({ plain, changed }) => changed / plain),
      2,
    ),
    `${inRound('accepted')} of ${inRound('drafted')}`,
    inRound('steps'),
  ];
}

/** Each line of a file of prompts, as a request that runs alone. */
const lines = (name: string, options: Options): Options[][] =>
  read(name)
    .split('\n')
    .map((line) => [{ ...ask(line), ...options }]);
const withDrafter =
  (drafter?: Drafter) =>
  (group: Options[]): Options[] =>
    group.map((request) => ({ ...request, drafter }));
const eight = ([request]: Options[]): Options[] =>
  Array.from({ length: 8 }, (_, index) => ({ ...request, seed: 1 + index }));
const warm = createSampler({ temperature: 0.7, seed: 1 });
const table: string[][] = [];

if (['prose', 'batch', 'streams'].some(wanted)) {
  await using model = await load('360M');
  const byDefault = withDrafter(chooseDrafter(model));
  const prose = lines('prose', { maxTokens: 160, sampler: warm });
  const short = lines('prose', { maxTokens: 64, ignoreEos: true, sampler: warm });
  if (wanted('prose')) table.push(await compare(named('Lookup, free prose', '360M'), model, prose, byDefault));
  if (wanted('batch'))
    table.push(await compare(named('Lookup, a full batch of 8', '360M'), model, short.map(eight), byDefault));
  if (wanted('streams')) table.push(await compare(named('8 streams, in total', '360M'), model, short, eight));
}
if (wanted('rewrite')) {
  // The smaller models copy the file without making the edit.
  await using model = await load('1.7B');
  const rewrite = [[{ ...ask(read('rewrite')), maxTokens: 320 }]];
  table.push(
    await compare(named('Lookup, rewriting a file', '1.7B'), model, rewrite, withDrafter(chooseDrafter(model))),
  );
}
if (wanted('draft-model')) {
  await using large = await load('1.7B');
  await using small = await smolLm('135M');
  for (const [name, sampler] of [
    ['greedy', undefined],
    ['temperature 0.7', warm],
  ] as const) {
    const chats = lines('chat', { maxTokens: 64, sampler });
    table.push(
      await compare(named(`135M drafting, chat, ${name}`, '1.7B'), large, chats, withDrafter(modelDrafter(small))),
    );
  }
}
printTable(['Work', 'Plain, tokens/s', 'Changed, tokens/s', 'Ratio', 'Accepted in a round', 'Steps'], table);
