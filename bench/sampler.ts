// npm run bench:sampler
// Microseconds for one token, on rows of Qwen's vocabulary size. The samplers take turns.
import { cpu } from '@tokenstep/backend-cpu';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { printTable, spread } from './statistics';

const VOCAB_SIZE = 151_936;

/** Real rows, each followed by two copies of itself that are 5 nats lower, as the rare tokens of a large vocabulary are. */
async function realRows(): Promise<Float32Array[]> {
  await using model = await cpu().load('hf:HuggingFaceTB/SmolLM2-135M-Instruct');
  using sequence = model.createSequence();
  const tokens = model.tokenizer.encode(
    'The keeper of the lighthouse wrote in his log every evening, and seldom more than a line.',
  );
  await sequence.step(tokens, { logits: 'all' });
  return tokens.map((_, row) => {
    const logits = sequence.logits(row);
    return Float32Array.from(
      { length: VOCAB_SIZE },
      (__, token) => logits[token % logits.length] - (token < logits.length ? 0 : 5),
    );
  });
}

const CASES: SamplerOptions[] = [
  { temperature: 0.8, topK: 40, topP: 0.95 },
  { temperature: 0.8, topP: 0.95 },
  { temperature: 0.8 },
  { temperature: 0.8, minP: 0.05 },
  { temperature: 0.8, topK: 40, topP: 0.95, repeatPenalty: 1.1, penaltyLastN: 64 },
];

const rows = await realRows();
const history = Array.from({ length: 1000 }, (_, index) => (index * 7919) % VOCAB_SIZE);
const row = new Float32Array(VOCAB_SIZE);
const samplers = CASES.map((options) => createSampler(options));
const means = CASES.map((): number[] => []);
for (let seed = 0; seed < 120; seed++) {
  for (const [index, sampler] of samplers.entries()) {
    let milliseconds = 0;
    for (const logits of rows) {
      row.set(logits); // as a loop does, which leaves the row in the cache
      const started = performance.now();
      sampler.sample(row, history, { seed });
      milliseconds += performance.now() - started;
    }
    // The first half of the rounds warms the compiler up.
    if (seed >= 60) means[index].push((1000 * milliseconds) / rows.length);
  }
}
const table = CASES.map((options, index) => {
  const ratios = means[index].map((mean, round) => mean / means[0][round]);
  return [JSON.stringify(options).replaceAll('"', ''), spread(means[index], 0), spread(ratios, 2)];
});
printTable(['Sampler', 'Microseconds', 'Over the first'], table);
