// npm run bench:growth -- <model.gguf>
// Shows that cost grows no faster than the job, that memory stays flat, and how a model shares the machine.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { cpu } from '@tokenstep/backend-cpu';
import { createStopMatcher, generate, stream, type Model, type Token } from '@tokenstep/core';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { lookupDrafter } from '@tokenstep/speculative';
import { fixture } from '../test/support/sources';
import { median, printTable, seconds, spread } from './statistics';

const [SHORT, LONG, GENERATED] = [4000, 40_000, 100_000];
const file = process.argv.at(2);
if (!file) {
  console.error('Give a GGUF file: npm run bench:growth -- model.gguf. bench/make-gguf.sh makes some.');
  process.exit(1);
}
const backend = cpu();
await using model = await backend.load(file);
const { tokenizer } = model;

// First, while the heap has none of the garbage of the other measurements.
const delays = monitorEventLoopDelay({ resolution: 1 });
const prompt = Array.from({ length: 512 }, (_, index) => index);
const nucleus = createSampler({ topP: 0.95 });
delays.enable();
await generate(model, { prompt, sampler: nucleus, maxTokens: 128, ignoreEos: true });
delays.disable();
console.log(`In the first generation, a timer of 1 ms took at most ${(delays.max / 1e6).toFixed(1)} ms.\n`);

/** The licence's words in a scrambled order, since a drafter's work depends on what recurs. */
const words = readFileSync(new URL('../LICENSE', import.meta.url), 'utf8').split(/\s+/);
let state = 1;
const nextWord = (): string => words[(state = (state * 48_271) % 0x7fffffff) % words.length];
const tokens = tokenizer.encode(Array.from({ length: LONG }, nextWord).join(' ')).slice(0, LONG);

/** Given a context, makes ready a job that handles some number of tokens. */
type Job = (context: Token[]) => { count: number; run: () => unknown };

const tokenizing =
  (textOf: (context: Token[]) => string): Job =>
  (context) => {
    const text = textOf(context);
    return { count: context.length, run: () => tokenizer.encode(text) };
  };

const sampling =
  (options: SamplerOptions): Job =>
  (context) => {
    const sampler = createSampler({ temperature: 0.8, topK: 40, ...options });
    const row = Float32Array.from({ length: model.info.vocabSize }, (_, token) => ((token * 7919) % 1009) / 50);
    const logits = row.slice();
    return {
      count: 20,
      run: () => Array.from({ length: 20 }, () => (logits.set(row), sampler.sample(logits, context))),
    };
  };

const JOBS: Record<string, Job> = {
  'Tokenizing prose': tokenizing((context) => tokenizer.decode(context)),
  'Tokenizing one endless word': tokenizing((context) => tokenizer.decode(context).replace(/[^a-z]/gi, '')),
  'Sampling, top-k': sampling({}),
  'Sampling, penalties and DRY over the whole context': sampling({
    repeatPenalty: 1.1,
    penaltyLastN: Infinity,
    dry: { multiplier: 0.8 },
  }),
  'Stop matching'(context) {
    const [pieces, matcher] = [
      context.map((token) => tokenizer.decode([token])),
      createStopMatcher(['the end', '\n\n']),
    ];
    return { count: pieces.length, run: () => pieces.map((piece) => matcher.push(piece)) };
  },
  'Drafting by lookup': (context) => ({
    count: context.length,
    async run() {
      const [drafter, history] = [lookupDrafter(), [] as Token[]];
      const run = await drafter.start?.({ model });
      for (const token of context) {
        const unchanged = history.push(token) - 1;
        void drafter.draft({ history, unchanged, maxTokens: 8, context: {} }, run);
      }
    },
  }),
};

async function microseconds(job: Job, length: number): Promise<number> {
  const { count, run } = job(tokens.slice(0, length));
  const times: number[] = [];
  while (times.length < 7) times.push(await seconds(() => Promise.resolve(run())));
  return (1e6 * median(times)) / count;
}

const costs: string[][] = [];
for (const [name, job] of Object.entries(JOBS)) {
  await microseconds(job, LONG); // warms the compiler up
  const [long, short] = [await microseconds(job, LONG), await microseconds(job, SHORT)];
  costs.push([name, short.toFixed(2), long.toFixed(2), (long / short).toFixed(1)]);
}
printTable(['Microseconds for one token', `Among ${SHORT}`, `Among ${LONG}`, 'Ratio'], costs);

const decode = async (on: Model): Promise<number> =>
  32 / (await seconds(() => generate(on, { prompt: 'A', maxTokens: 32, ignoreEos: true, sharePrefix: false })));

async function besideBusyProcess(): Promise<number> {
  const busy = spawn(process.execPath, ['-e', 'for (const end = Date.now() + 60000; Date.now() < end; );']);
  try {
    await setTimeout(100);
    return await decode(model);
  } finally {
    busy.kill();
  }
}

{
  await using crowded = await cpu({ threads: 4 * backend.threads }).load(file);
  const rounds: number[][] = [];
  while (rounds.length < 5) rounds.push([await decode(model), await decode(crowded), await besideBusyProcess()]);
  const cases = [
    `${backend.threads} threads`,
    `${4 * backend.threads} threads`,
    `${backend.threads} threads, beside a busy process`,
  ];
  console.log();
  printTable(
    ['Decode', 'Tokens a second'],
    cases.map((name, index) => [
      name,
      spread(
        rounds.map((round) => round[index]),
        1,
      ),
    ]),
  );
}

await setTimeout(500);
const before = process.cpuUsage();
await setTimeout(2000);
const { user, system } = process.cpuUsage(before);
console.log(`\nIn 2 s with the model idle, the process used ${((user + system) / 1000).toFixed(1)} ms of CPU.`);

// A tiny model, so that a leak is large beside it and the run is short.
await using tiny = await backend.load(fixture('tiny/llama'));
const options = { prompt: 'A', sampler: createSampler({ topP: 0.95 }), ignoreEos: true, window: true, collect: false };
const sizes: number[] = [];
let count = 0;
for await (const chunk of stream(tiny, { ...options, sharePrefix: false, maxTokens: GENERATED })) {
  count += chunk.tokens.length;
  if (count >= ((sizes.length + 1) * GENERATED) / 10) sizes.push(Math.round(process.memoryUsage.rss() / 2 ** 20));
}
console.log(`Resident MiB after each tenth of ${GENERATED} generated tokens: ${sizes.join(', ')}.`);
