// node bench/offload-run.mjs <model.gguf> <budget in bytes> <tokens> <seed>
// One turn of offload.ts, in a process of its own so that its memory can be capped and measured.
import { cpu } from '@tokenstep/backend-cpu';

const [file, ...numbers] = process.argv.slice(2);
const [weightBudget, count, seed] = numbers.map(Number);

const began = performance.now();
const model = await cpu().load(file, { weightBudget });
const loadSeconds = (performance.now() - began) / 1000;

let state = seed;
const randomToken = () => (state = (state * 48_271) % 2_147_483_647) % model.info.vocabSize;

/** Runs steps of random tokens, as llama-bench does. */
async function timed(steps, rows) {
  const sequence = model.createSequence();
  model.resetCounters();
  const start = performance.now();
  for (let step = 0; step < steps; step++) {
    await sequence.step(Array.from({ length: rows }, randomToken));
    sequence.commit();
  }
  const seconds = (performance.now() - start) / 1000;
  sequence.dispose();
  return { ...model.counters().weightReads, seconds };
}

// The first fills the cache.
await timed(count, 1);
const [decode, prefill] = [await timed(count, 1), await timed(1, 256)];
console.log(JSON.stringify({ loadSeconds, decode, prefill, peakBytes: 1024 * process.resourceUsage().maxRSS }));
await model.dispose();
