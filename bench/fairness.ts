// npm run bench:fairness -- [model]
// What a prefill of 4,000 tokens costs a running stream and a short prompt, and what it costs the prefill to share.
import { setTimeout as sleep } from 'node:timers/promises';
import { cpu } from '@tokenstep/backend-cpu';
import { generate, stream } from '@tokenstep/core';
import { median, printTable, seconds, spread } from './statistics';

const ROUNDS = 3;
const [LONG, SHORT, PLAIN_STEPS] = [4000, 32, 40];

const [source = 'hf:HuggingFaceTB/SmolLM2-135M-Instruct'] = process.argv.slice(2);
await using model = await cpu().load(source, { quantize: source.endsWith('.gguf') ? undefined : 'q8_0' });

const prompt = (length: number): number[] => Array.from({ length }, (_, index) => 100 + ((index * 37) % 5000));
const firstToken = (length: number, signal?: AbortSignal): Promise<unknown> =>
  generate(model, { prompt: prompt(length), maxTokens: 1, sharePrefix: false, signal, keepPartial: true });

/** A stream's gaps between tokens, first alone, and then for as long as a long prefill lasts. */
async function besideStream(): Promise<{ plain: number[]; shared: number[]; prefill: number }> {
  const gaps = { plain: [] as number[], shared: [] as number[], prefill: 0 };
  let last: number | undefined;
  // Asking for log-probabilities keeps a backend from taking several greedy steps at once.
  for await (const { tokens } of stream(model, { prompt: prompt(SHORT), ignoreEos: true, logprobs: 0 })) {
    const now = performance.now();
    if (last !== undefined)
      (gaps.plain.length < PLAIN_STEPS ? gaps.plain : gaps.shared).push((now - last) / tokens.length);
    last = now;
    if (gaps.plain.length === PLAIN_STEPS && gaps.shared.length === 0)
      void seconds(() => firstToken(LONG)).then((time) => (gaps.prefill = time));
    if (gaps.prefill > 0) break;
  }
  return gaps;
}

/** The seconds to the first token of short prompts that come, one after another, in the course of a long prefill. */
async function shortPromptsBeside(prefillSeconds: number): Promise<number[]> {
  const controller = new AbortController();
  const prefill = firstToken(LONG, controller.signal);
  const times: number[] = [];
  for (let count = 0; count < 8; count++) {
    await sleep(100 * prefillSeconds);
    times.push(await seconds(() => firstToken(SHORT)));
  }
  controller.abort();
  await prefill;
  return times;
}

const figures: Record<string, number[]> = {};
await firstToken(256);
for (let round = 0; round < ROUNDS; round++) {
  const shortAlone: number[] = [];
  while (shortAlone.length < 5) shortAlone.push(await seconds(() => firstToken(SHORT)));
  model.resetCounters();
  const longAlone = await seconds(() => firstToken(LONG));
  const batches = model.counters().hold.count;
  const { plain, shared, prefill } = await besideStream();
  const shortBeside = await shortPromptsBeside(longAlone);
  const measured = {
    'A plain step, ms': median(plain),
    "A stream's median gap beside the prefill, in plain steps": median(shared) / median(plain),
    'Its longest gap, in plain steps': Math.max(...shared) / median(plain),
    "A short prompt's first token alone, ms": 1000 * median(shortAlone),
    'The slowest of 8 beside the prefill, as a multiple of that': Math.max(...shortBeside) / median(shortAlone),
    'The prefill alone, seconds': longAlone,
    'The prefill alone, rows in a batch': LONG / batches,
    'The prefill beside a stream, as a multiple of its time alone': prefill / longAlone,
  };
  for (const [name, value] of Object.entries(measured)) (figures[name] ??= []).push(value);
}
printTable(
  ['Measure', 'Median and range'],
  Object.entries(figures).map(([name, values]) => [name, spread(values, 1)]),
);
