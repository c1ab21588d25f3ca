// npm run bench:telemetry [-- <model>]
// What the profile and the signals add to the time of a token.
import { cpu } from '@tokenstep/backend-cpu';
import { stream, type GenerateOptions, type Model } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { createPrometheusObserver, createTelemetry } from '@tokenstep/telemetry';
import { printTable } from './statistics';

const telemetry = createTelemetry({ observers: [createPrometheusObserver()] });

/** The second is the first again, so it shows what the method reads when there is nothing to find. */
const CASES: [name: string, options: GenerateOptions][] = [
  ['Nothing', {}],
  ['Nothing, as a control', {}],
  ['Profile', { telemetry }],
  ['Signals', { signals: true }],
  ['Both', { telemetry, signals: true }],
];

/**
 * For each case, the microseconds of each token. The cases generate the same text side by side, a token each in a
 * shuffled order, so that whatever else the machine does falls on all of them alike.
 */
async function race(model: Model, maxTokens: number, seconds: number): Promise<number[][]> {
  const times = CASES.map((): number[] => []);
  const request = { prompt: 'Once upon a time', maxTokens, ignoreEos: true, sharePrefix: false };
  for (const deadline = performance.now() + 1000 * seconds; performance.now() < deadline;) {
    const runs = CASES.map(([, options], index) => ({
      index,
      chunks: stream(model, { ...request, ...options }),
      turn: 0,
    }));
    for (const { chunks } of runs) await chunks.next(); // the prefill
    for (let token = 1; token < maxTokens; token++) {
      for (const run of runs) run.turn = Math.random();
      for (const { index, chunks } of runs.toSorted((a, b) => a.turn - b.turn)) {
        const started = performance.now();
        await chunks.next();
        times[index].push(1000 * (performance.now() - started));
      }
    }
  }
  return times;
}

/** The median, and how far its 95% confidence interval reaches, which the ranks give whatever the distribution. */
function median(values: readonly number[]): { middle: number; error: number } {
  const sorted = values.toSorted((a, b) => a - b);
  const reach = Math.ceil(0.98 * Math.sqrt(sorted.length));
  const [low, middle, high] = [-reach, 0, reach].map((offset) => sorted[(sorted.length >> 1) + offset]);
  return { middle, error: Math.max(high - middle, middle - low) };
}

/** What a case adds to the first, token for token. */
function added(times: number[][], index: number): ReturnType<typeof median> {
  return median(times[index].map((time, token) => time - times[0][token]));
}

// The scripted model takes microseconds, which leaves the loop's own work in plain sight.
await using scripted = await scriptedBackend().load('any');
await race(scripted, 64, 2); // warms the compiler up
const loop = await race(scripted, 64, 8);

const source = process.argv.at(2) ?? 'hf:HuggingFaceTB/SmolLM2-135M-Instruct';
await using model = await cpu().load(source, { quantize: 'q8_0' });
const real = await race(model, 48, 70);

const tokenTime = median(real[0]).middle;
const percent = (microseconds: number): string => `${((100 * microseconds) / tokenTime).toFixed(2)}%`;
console.log(`${source} at q8_0: ${tokenTime.toFixed(0)} us for a token, over ${real[0].length} tokens of each case\n`);
printTable(
  ['Case', 'Added on the scripted model, us', 'That, of a real token', 'Added on the real model'],
  CASES.slice(1).map(([name], index) => {
    const [own, whole] = [added(loop, index + 1), added(real, index + 1)];
    const [inLoop, inAll] = [
      `${own.middle.toFixed(1)} ± ${own.error.toFixed(1)}`,
      `${percent(whole.middle)} ± ${percent(whole.error)}`,
    ];
    return [name, inLoop, percent(own.middle), inAll];
  }),
);
