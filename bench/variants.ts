// npm run bench:variants -- [model] [--quantize q8_0] [--threads n] [--rounds n]
// Times a Llama with rank-16 adapters on all of its projections, in turns with the model itself.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { generate, type LoadOptions, type Model } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import { llamaModules, writeAdapter } from '../test/support/adapters';
import { printTable, seconds, spread } from './statistics';

const RANK = 16;
const STREAMS = 8;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quantize: { type: 'string', default: 'q8_0' },
    threads: { type: 'string' },
    rounds: { type: 'string', default: '7' },
  },
});
const [source = 'hf:HuggingFaceTB/SmolLM2-360M-Instruct'] = positionals;
const backend = cpu({ threads: values.threads ? Number(values.threads) : undefined });
await using model = await backend.load(source, { quantize: values.quantize as LoadOptions['quantize'] });

const { hidden, query: queries, key: keys, expanded: feedForward } = (await openModel(source)).plan.buffers;
const modules = llamaModules(model.info.layers, { hidden, queries, keys, feedForward });
const variants: Model[] = [];
for (let seed = 1; seed <= STREAMS; seed++) {
  const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
  variants.push(await model.adapt({ lora: writeAdapter(folder, modules, RANK, seed) }));
  rmSync(folder, { recursive: true });
}

/** Tokens a second, of a generation on each model at once. */
async function rate(models: readonly Model[], promptLength: number, maxTokens: number): Promise<number> {
  const prompt = Array.from({ length: promptLength }, (_, index) => 100 + index);
  const request = { prompt, maxTokens, ignoreEos: true, sharePrefix: false };
  const time = await seconds(() => Promise.all(models.map((each) => generate(each, request))));
  return (models.length * (promptLength + maxTokens - 1)) / time;
}

const works: [title: string, adapted: Model[], promptLength: number, maxTokens: number][] = [
  ['Decode', [variants[0]], 1, 48],
  ['Prefill of 512 tokens', [variants[0]], 512, 1],
  [`${STREAMS} streams, each on its own adapter`, variants, 1, 24],
];
const rows: string[][] = [];
for (const [title, adapted, ...lengths] of works) {
  const sides = [adapted.map(() => model), adapted];
  const rates: number[][] = [[], []];
  for (const side of sides) await rate(side, ...lengths);
  for (let round = 0; round < Number(values.rounds); round++) {
    for (const side of round % 2 ? [1, 0] : [0, 1]) rates[side].push(await rate(sides[side], ...lengths));
  }
  const ratios = rates[1].map((adaptedRate, round) => adaptedRate / rates[0][round]);
  rows.push([title, spread(rates[0], 1), spread(rates[1], 1), spread(ratios, 2)]);
}
const adapterMib = (variants[0].info.weightBytes - model.info.weightBytes) / (1 << 20);
console.log(`${source}, ${backend.isa}, ${backend.threads} threads. An adapter takes ${adapterMib.toFixed(1)} MiB.`);
printTable(['Tokens a second', 'Without', 'With', 'Ratio'], rows);
