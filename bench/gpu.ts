// Times the CUDA backend on random weights in a real model's shape, after checking some rows against the CPU's.
// Arguments: a shape of random-weights.ts (default: 8B), then weight formats (default: q8_0).
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { cuda } from '@tokenstep/backend-cuda';
import { crossCheck, generate, type GenerateOptions, type Model } from '@tokenstep/core';
import type { WeightFormat } from '@tokenstep/models';
import { createSampler, type SamplerState } from '@tokenstep/sampler';
import { LLAMA_SHAPES, writeRandomLlama } from './random-weights';
import { median, printTable, seconds, spread } from './statistics';

const [shape = '8B', ...formats] = process.argv.slice(2);
const [ROUNDS, TOKENS] = shape === 'tiny' ? [1, 4] : [5, 128];
const gpu = cuda();
let prompts = 0;

/** Never the same twice, so that the prefix cache does not help. */
function promptOf(length: number): number[] {
  prompts++;
  return Array.from({ length }, (_, index) => (index * index + prompts * (index + 1)) % 349);
}

async function prefillRate(model: Model, length: number): Promise<number> {
  using sequence = model.createSequence({ sharePrefix: false });
  return length / (await seconds(() => sequence.step(promptOf(length))));
}

/** Tokens a second of the ready-made loop, from its first token on. */
async function decodeRate(
  model: Model,
  depth: number,
  streams: number,
  options: GenerateOptions<SamplerState> = {},
): Promise<number> {
  const requests = Array.from({ length: streams }, () => ({ ...options, prompt: promptOf(depth) }));
  const run = (maxTokens: number): Promise<{ tokens: readonly number[] }[]> =>
    Promise.all(requests.map((request) => generate(model, { ...request, maxTokens, ignoreEos: true })));
  await run(1); // fills the prefix cache
  const start = await seconds(() => run(1));
  let tokens = -streams;
  const whole = await seconds(async () => {
    for (const result of await run(TOKENS + 1)) tokens += result.tokens.length;
  });
  return tokens / (whole - start);
}

async function measure(model: Model): Promise<string[][]> {
  const topK = createSampler({ temperature: 0.8, topK: 40, seed: 1 });
  const works: [string, boolean, () => Promise<number>][] = [
    ['Decode, greedy', true, () => decodeRate(model, 33, 1)],
    ['Decode, greedy chunks of 16', true, () => decodeRate(model, 33, 1, { greedyChunk: 16 })],
    ['Decode, top-k 40', true, () => decodeRate(model, 33, 1, { sampler: topK })],
    [`Decode at a depth of ${32 * TOKENS}`, true, () => decodeRate(model, 32 * TOKENS + 1, 1)],
    ['8 streams, in all', false, () => decodeRate(model, 33, 8)],
    ['32 streams, in all', false, () => decodeRate(model, 33, 32)],
    [`Prefill of ${4 * TOKENS}`, false, () => prefillRate(model, 4 * TOKENS)],
    [`Prefill of ${32 * TOKENS}`, false, () => prefillRate(model, 32 * TOKENS)],
  ];
  const rows: string[][] = [];
  for (const [name, isOneStream, rate] of works) {
    const rates: number[] = [];
    while (rates.length < ROUNDS) rates.push(await rate());
    const share = (median(rates) * model.info.stepBytes) / gpu.device.bytesPerSecond;
    rows.push([name, spread(rates, 0), isOneStream ? `${(100 * share).toFixed(1)}%` : '']);
  }
  return rows;
}

console.log(`${gpu.device.name}, ${(gpu.device.bytesPerSecond / 1e9).toFixed(0)} GB/s at its peak`);
const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
try {
  for (const format of formats.length > 0 ? formats : ['q8_0']) {
    const path = join(folder, 'random.gguf');
    await writeRandomLlama(path, LLAMA_SHAPES[shape], format as WeightFormat);
    {
      await using checked = await crossCheck(gpu, cpu()).load(path);
      await generate(checked, { prompt: promptOf(TOKENS + 7), maxTokens: 4 });
    }
    await using model = await gpu.load(path, { scheduler: { idleCacheBytes: 2 ** 30 } });
    console.log(`\n${shape} ${format}: ${(model.info.stepBytes / 1e9).toFixed(2)} GB a token, and the CPU's bits`);
    printTable(['Work', 'Tokens a second', 'Weights read, of the peak'], await measure(model));
  }
} finally {
  rmSync(folder, { recursive: true });
}
