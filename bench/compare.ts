// npm run bench -- <model.gguf>... [--threads n] [--rounds n] [--llama-bench path]
// Times us and llama.cpp in turns, on the same file and threads, in tokens a second.
import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { greedyToken, type Model } from '@tokenstep/core';
import { llamaBench, loadPeer, type Contender } from './llama-cpp';
import { printTable, seconds, spread } from './statistics';

const { values, positionals: files } = parseArgs({
  allowPositionals: true,
  options: { threads: { type: 'string' }, 'llama-bench': { type: 'string' }, rounds: { type: 'string', default: '7' } },
});
if (files.length === 0) {
  console.error('Give a GGUF file: npm run bench -- model.gguf. bench/make-gguf.sh makes some.');
  process.exit(1);
}

/** A hand-written loop that reads every row of logits, which is the slower of our ways. */
function ours(model: Model): Contender {
  const logits = new Float32Array(model.info.vocabSize);
  return {
    encode: (text) => model.tokenizer.encode(text, { bos: false }),
    async generate(prompt, count) {
      using sequence = model.createSequence({ sharePrefix: false });
      const tokens: number[] = [];
      while (tokens.length < count) {
        await sequence.step(tokens.length === 0 ? prompt : tokens.slice(-1));
        sequence.commit();
        tokens.push(greedyToken(sequence.logits(undefined, logits)));
      }
      return tokens;
    },
  };
}

/** Tokens a second. */
type Timer = (prompt: number[], count: number) => Promise<number> | number;

const timerOf =
  (contender: Contender): Timer =>
  async (prompt, count) =>
    (prompt.length + count - 1) / (await seconds(() => contender.generate(prompt, count)));

/** The speed of each in each round. Who goes first rotates. */
async function race(timers: Timer[], prompt: number[], count: number): Promise<number[][]> {
  const speeds = timers.map((): number[] => []);
  for (let round = 0; round < Number(values.rounds); round++) {
    for (let turn = 0; turn < timers.length; turn++) {
      const index = (round + turn) % timers.length;
      speeds[index].push(await timers[index](prompt, count));
    }
  }
  return speeds;
}

const backend = cpu({ threads: values.threads ? Number(values.threads) : undefined });
const native = values['llama-bench'];
const text = readFileSync(new URL('../LICENSE', import.meta.url), 'utf8').repeat(4);
const rows: string[][] = [];
console.log(`${cpus()[0].model}, ${backend.isa}, ${backend.threads} threads, ${values.rounds} rounds`);

for (const file of files) {
  await using model = await backend.load(file);
  const contenders = [ours(model), await loadPeer(file, backend.threads)];
  const [tokens, peerTokens] = contenders.map((contender) => contender.encode(text));
  if (tokens.join() !== peerTokens.join()) throw new Error(`The two tokenizers disagree on ${file}.`);

  // Warms both up, and shows that they do the same work.
  const answer = await contenders[0].generate(tokens.slice(0, 64), 32);
  const peerAnswer = await contenders[1].generate(tokens.slice(0, 64), 32);
  const agreed = answer.findIndex((token, index) => token !== peerAnswer[index]);
  console.log(`${basename(file)}: the first ${agreed < 0 ? 32 : agreed} of 32 greedy tokens are the same`);

  const timers = contenders.map(timerOf);
  if (native) timers.push((prompt, count) => llamaBench(native, file, backend.threads, prompt.length, count));
  for (const [work, length, count] of [
    ['Prefill 512', 512, 1],
    ['Decode 128', 1, 128],
  ] as const) {
    const [mine, ...peers] = await race(timers, tokens.slice(0, length), count);
    const against = (theirs: number[]): string[] => [
      spread(theirs, 1),
      spread(
        mine.map((speed, round) => speed / theirs[round]),
        2,
      ),
    ];
    rows.push([basename(file), work, spread(mine, 1), ...peers.flatMap(against)]);
  }
}
printTable(['File', 'Work', 'tokenstep', 'node-llama-cpp', 'Ratio', ...(native ? ['llama-bench', 'Ratio'] : [])], rows);
