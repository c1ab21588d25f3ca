// The rows of the benchmark. Each makes its sides ready, and then lets them take turns.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { generate, type Model, type Token } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import { createSampler } from '@tokenstep/sampler';
import { US, type Contender, type Stream } from './contender';
import type { Limits } from './limits';
import type { LlamaBench, NativeWork } from './llama-bench';
import { NODE_PEER } from './llama-cpp';
import { median, seconds } from './statistics';

/** Each side's figure in each round. */
export type Figures = Record<string, number[]>;

export interface Arena {
  readonly file: string;
  readonly threads: number;
  readonly rounds: number;
  readonly model: Model;
  readonly contenders: readonly Contender[];
  readonly natives: readonly LlamaBench[];
  /** Ordinary text, enough for any work. */
  readonly tokens: readonly Token[];
}

export interface Work {
  readonly title: string;
  readonly unit: 'tokens a second' | 'seconds' | 'MiB';
  /** The ratio that we aim at, against the best other side. */
  readonly target: number;
  /** The one that takes its place on a file in Q8_0. */
  readonly q8Target?: number;
  /** The one for the `random-` files, which do only the works that have it. */
  readonly randomTarget?: number;
  /** Whether it is for the `shape-` files, which do no other work. Its target is against llama.cpp alone. */
  readonly isForShapes?: boolean;
  /** A share of the ceiling that meets the target too. */
  readonly shareTarget?: number;
  measure(arena: Arena): Promise<Figures>;
  /** The tokens a second that the machine's limits allow. */
  ceiling?(arena: Arena, limits: Limits): Promise<number> | number;
}

type Turn = () => Promise<number> | number;

const [DECODED, DEPTH, STEPS, STREAMS] = [32, 4096, 5, 8];

/** Who goes first rotates. */
async function race(rounds: number, sides: Record<string, Turn>): Promise<Figures> {
  const present = Object.entries(sides);
  const figures = Object.fromEntries(present.map(([name]): [string, number[]] => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const turn of present.keys()) {
      const [name, take] = present[(round + turn) % present.length];
      figures[name].push(await take());
    }
  }
  return figures;
}

/** Tokens a second of `work`, which does `count` on each stream, beside any other sides. */
async function raceStreams(
  { contenders, tokens, rounds }: Arena,
  { count, streams = 1, depth = 0 }: { count: number; streams?: number; depth?: number },
  work: (stream: Stream, index: number) => Promise<unknown>,
  others: Record<string, Turn> = {},
): Promise<Figures> {
  const sides: Record<string, Turn> = {};
  const contexts: AsyncDisposable[] = [];
  for (const contender of contenders) {
    const context = await contender.open(streams, depth + count + 8);
    contexts.push(context);
    await Promise.all(context.streams.map((stream) => stream.greedy(tokens.slice(0, depth + 2), 1)));
    sides[contender.name] = async () => {
      for (const stream of context.streams) await stream.rewind(depth);
      return (streams * count) / (await seconds(() => Promise.all(context.streams.map(work))));
    };
  }
  const figures = await race(rounds, { ...sides, ...others });
  for (const context of contexts) await context[Symbol.asyncDispose]();
  return figures;
}

function nativeSides({ natives }: Arena, work: NativeWork): Record<string, Turn> {
  return Object.fromEntries(natives.map((native) => [native.name, () => median(native.speeds(work))]));
}

/** The multiplications of weights for each row: all, or only those that a row needs if nobody wants its logits. */
async function products({ file }: Arena, withLogits: boolean): Promise<number> {
  const { weights, entries } = (await openModel(file)).plan;
  const { operations } = entries.main;
  const needed = withLogits ? operations.length : operations.findLastIndex(({ op }) => op === 'attention');
  let [total, chosen] = [0, 0];
  for (const operation of operations.slice(0, needed)) {
    if (operation.op === 'route') chosen = operation.count;
    if (operation.op !== 'matmul') continue;
    const share = operation.choices ? chosen / (operation.slabs ?? 1) : 1;
    for (const id of operation.products.flatMap(({ weight, gate }) => [weight, gate ?? []].flat()))
      total += weights[id].rows * weights[id].columns * share;
  }
  return total;
}

/** For steps that read the weights once for all their rows. */
const batchCeiling =
  (rows: number) =>
  async (arena: Arena, { bandwidth, integerPeak }: Limits): Promise<number> =>
    Math.min((rows * bandwidth) / arena.model.info.stepBytes, integerPeak / (await products(arena, true)));

function step(rows: number): Work {
  return {
    title: `A step of ${rows} rows, all logits`,
    unit: 'tokens a second',
    target: 2.2,
    q8Target: 1.8,
    measure: (arena) =>
      raceStreams(
        arena,
        { count: STEPS * rows },
        async (stream) => {
          for (let first = 0; first < STEPS * rows; first += rows)
            await stream.stepAll(arena.tokens.slice(first, first + rows));
        },
        nativeSides(arena, { rows, repetitions: STEPS }),
      ),
    ceiling: batchCeiling(rows),
  };
}

function firstToken({ file, threads }: Arena, figure: 'seconds' | 'memory'): Record<string, Turn> {
  const script = fileURLToPath(new URL('first-token.mjs', import.meta.url));
  const run = (engine: string): string =>
    execFileSync(process.execPath, [script, engine, file, String(threads)], { encoding: 'utf8' });
  return Object.fromEntries(
    [US, NODE_PEER].map((engine) => [engine, () => (JSON.parse(run(engine)) as Record<string, number>)[figure]]),
  );
}

const DECODE: Work = {
  title: 'Decode, one stream',
  unit: 'tokens a second',
  target: 1.8,
  randomTarget: 1.3,
  shareTarget: 0.9,
  measure: (arena) =>
    raceStreams(
      arena,
      { count: DECODED },
      (stream) => stream.greedy([arena.tokens[0]], DECODED),
      nativeSides(arena, { decoded: DECODED }),
    ),
  ceiling: batchCeiling(1),
};

const PREFILL: Work = {
  title: 'Prefill of 512 tokens',
  unit: 'tokens a second',
  target: 2.2,
  q8Target: 1.6,
  randomTarget: 1.6,
  measure: (arena) =>
    raceStreams(
      arena,
      { count: 512 },
      (stream) => stream.greedy(arena.tokens.slice(0, 512), 1),
      nativeSides(arena, { rows: 512 }),
    ),
  ceiling: async (arena, { integerPeak }) => integerPeak / (await products(arena, false)),
};

/** The same work on each family's shape and each newer format. A native llama.cpp stands in for node-llama-cpp. */
function onShapes(work: Work, target: number): Work {
  const withNativePeers = (arena: Arena): Arena =>
    arena.natives.length === 0 ? arena : { ...arena, contenders: arena.contenders.filter(({ name }) => name === US) };
  return {
    title: `${work.title}, by family and format`,
    unit: work.unit,
    target,
    isForShapes: true,
    measure: (arena) => work.measure(withNativePeers(arena)),
  };
}

export const WORKS: Record<string, Work> = {
  decode: DECODE,
  prefill: PREFILL,
  step4: step(4),
  step8: step(8),
  depth: {
    title: 'Decode at a depth of 4,096',
    unit: 'tokens a second',
    target: 2,
    shareTarget: 0.9,
    async measure(arena) {
      const figures = await raceStreams(arena, { count: DECODED, depth: DEPTH }, (stream) =>
        stream.greedy([arena.tokens[DEPTH]], DECODED),
      );
      // A native peer would fill its cache again for every turn, so it runs all its rounds afterwards.
      for (const native of arena.natives)
        figures[native.name] = native.speeds({ decoded: DECODED, depth: DEPTH, repetitions: arena.rounds });
      return figures;
    },
    async ceiling({ model, tokens }, { bandwidth }) {
      using sequence = model.createSequence({ sharePrefix: false });
      await sequence.step(tokens.slice(0, 64), { logits: 'none' });
      return bandwidth / (model.info.stepBytes + (model.cacheUsage().bytes / 64) * DEPTH);
    },
  },
  streams: {
    title: '8 streams, in total',
    unit: 'tokens a second',
    target: 2.2,
    q8Target: 1.8,
    measure: (arena) =>
      raceStreams(
        arena,
        { count: 8, streams: STREAMS },
        (stream, index) => stream.greedy([arena.tokens[index]], 8),
        nativeSides(arena, { rows: STREAMS, repetitions: STEPS }),
      ),
    ceiling: batchCeiling(STREAMS),
  },
  'own-loop': {
    title: 'An own loop over the full distribution',
    unit: 'tokens a second',
    target: 3,
    measure: (arena) => raceStreams(arena, { count: 16 }, (stream) => stream.draw(arena.tokens[0], 16)),
    ceiling: batchCeiling(1),
  },
  'ready-made': {
    title: 'An own loop against the ready-made one',
    unit: 'tokens a second',
    target: 0.95,
    measure(arena) {
      const [prompt, sampler] = [arena.tokens.slice(0, 1), createSampler({ temperature: 1, seed: 1 })];
      const options = { prompt, sampler, maxTokens: DECODED, ignoreEos: true, sharePrefix: false };
      const alone = { ...arena, contenders: arena.contenders.filter(({ name }) => name === US) };
      return raceStreams(alone, { count: DECODED }, (stream) => stream.draw(prompt[0], DECODED), {
        '`generate`': async () => DECODED / (await seconds(() => generate(arena.model, options))),
      });
    },
  },
  start: {
    title: 'Process start to first token',
    unit: 'seconds',
    target: 1,
    measure: (arena) => race(arena.rounds, firstToken(arena, 'seconds')),
  },
  memory: {
    title: 'Peak memory, loading included',
    unit: 'MiB',
    target: 1,
    measure(arena) {
      const sides = firstToken(arena, 'memory');
      if (process.platform === 'linux')
        for (const native of arena.natives) sides[native.name] = () => native.peakMemory();
      return race(1, sides);
    },
  },
  'shape-decode': onShapes(DECODE, 1.1),
  'shape-prefill': onShapes(PREFILL, 1.5),
};

/** What a file is timed on follows from its name. */
export function isTimedOn(work: Work, file: string): boolean {
  if (file.startsWith('shape-')) return work.isForShapes ?? false;
  return file.startsWith('random-') ? work.randomTarget !== undefined : !work.isForShapes;
}
