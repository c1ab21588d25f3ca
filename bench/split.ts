// npm run bench:split -- model.gguf [--rounds n] [--llama-cpp folder]
// A model on two stages of one thread, each a process, in turns with one process of one thread. The folder has
// llama-bench and ggml-rpc-server, from a build of llama.cpp with GGML_RPC.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { remote, split, type SplitModel } from '@tokenstep/backend-split';
import { generate, type Drafter, type Model } from '@tokenstep/core';
import { openModel, PlanCutter, totalWeightBytes } from '@tokenstep/models';
import { lookupDrafter } from '@tokenstep/speculative';
import { decodeRate, prefillRate } from './rates';
import { LlamaBench } from './llama-bench';
import { expectedTable } from './split/expected';
import { delayed, startRpcServer, startStage } from './split/processes';
import { median, printTable, spread } from './statistics';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' }, 'llama-cpp': { type: 'string' } },
});
if (positionals.length !== 1) throw new Error('Give one GGUF file: npm run bench:split -- model.gguf');
const [file] = positionals;
const [TOKENS, PROMPT, ROUND_TRIP_MS] = [32, 512, 20];

const { plan, info } = await openModel(file);
const layers = [info.layers >> 1, info.layers - (info.layers >> 1)];
const loadOn = (addresses: string[]): Promise<SplitModel> =>
  split(
    addresses.map((address) => remote(address)),
    { layers, head: cpu({ threads: 1 }) },
  ).load(file);

type Rate = () => number | Promise<number>;
const rows: string[][] = [];

/** Gives the median of each side. */
async function compare(work: string, target: string, ours: Rate, against: string, theirs: Rate): Promise<number[]> {
  const rounds: number[][] = [];
  while (rounds.length < Number(values.rounds)) rounds.push([await ours(), await theirs()]);
  const sides = [0, 1].map((side) => rounds.map((round) => round[side]));
  rows.push([
    work,
    spread(sides[0], 1),
    against,
    spread(sides[1], 1),
    spread(
      rounds.map(([a, b]) => a / b),
      2,
    ),
    target,
  ]);
  console.error(rows.at(-1)?.join(' | '));
  return sides.map(median);
}

/** From the first token on. Without a drafter every token costs the same, so a few are enough. */
async function rewriteRate(model: Model, drafter?: Drafter): Promise<number> {
  const content = readFileSync(new URL('prompts/rewrite.txt', import.meta.url), 'utf8').trim();
  let first: number | undefined;
  const onChunk = (): void => void (first ??= performance.now());
  const { tokens } = await generate(model, {
    messages: [{ role: 'user', content }],
    maxTokens: drafter ? 320 : 65,
    drafter,
    onChunk,
  });
  return (1000 * (tokens.length - 1)) / (performance.now() - (first ?? 0));
}

using first = await startStage(file);
using second = await startStage(file);
let costs;
{
  await using model = await loadOn([first.address, second.address]);
  await using whole = await cpu({ threads: 1 }).load(file);
  const decode =
    (on: Model, streams = 1) =>
    (): Promise<number> =>
      decodeRate(on, TOKENS, { streams });
  const prefill = (on: Model) => (): Promise<number> => prefillRate(on, PROMPT);
  const cutter = new PlanCutter(plan, info.contextLength);
  function reportMemory(after: string): void {
    const beyond = [first, second].map((stage, index) => {
      const { weights } = cutter.stage(model.stages[index]).plan;
      const share = totalWeightBytes(weights);
      return `${((stage.peakBytes() - share) / 1e6).toFixed(0)} MB beyond ${(share / 1e6).toFixed(0)} MB of weights`;
    });
    console.log(`After ${after}, the stages have peaked at ${beyond.join(', and at ')}.`);
  }
  // These also warm both sides up.
  for (const side of [model, whole]) await decode(side)();
  reportMemory('one stream');
  for (const side of [model, whole]) await prefill(side)();
  reportMemory(`a prefill of ${PROMPT}`);

  const [splitDecode, wholeDecode] = await compare('One stream', '0.9', decode(model), 'One process', decode(whole));
  const [splitPrefill] = await compare(`Prefill of ${PROMPT}`, '1.6', prefill(model), 'One process', prefill(whole));
  await compare('8 streams, in all', '1.6', decode(model, 8), 'One process', decode(whole, 8));
  const tokenMs = 1000 / wholeDecode;
  // Its eight slices take as long as nine would on one of the two stages.
  const rowMs = (1000 / splitPrefill) * 2 * (8 / 9);
  costs = { tokenMs, hopMs: Math.max(0, (1000 / splitDecode - tokenMs) / 2), rowMs, rowBytes: 4 * info.hiddenSize };

  const folder = values['llama-cpp'];
  if (folder !== undefined) {
    using one = await startRpcServer(join(folder, 'ggml-rpc-server'));
    using other = await startRpcServer(join(folder, 'ggml-rpc-server'));
    const peer = new LlamaBench(
      `${join(folder, 'llama-bench')} --rpc ${one.address},${other.address} -ngl 999 -ts 1/1`,
      file,
      1,
    );
    const name = "llama.cpp's RPC";
    await compare('One stream', '1', decode(model), name, () => peer.speeds({ decoded: TOKENS })[0]);
    await compare(`Prefill of ${PROMPT}`, '1', prefill(model), name, () => peer.speeds({ rows: PROMPT })[0]);
  }
}
{
  await using model = await loadOn([
    await delayed(first.address, ROUND_TRIP_MS),
    await delayed(second.address, ROUND_TRIP_MS),
  ]);
  const work = `Rewriting a file with lookup, at ${ROUND_TRIP_MS} ms`;
  await compare(
    work,
    '4',
    () => rewriteRate(model, lookupDrafter()),
    'No drafter',
    () => rewriteRate(model),
  );
}
printTable(['Tokens a second', 'Two stages', 'Against', 'Its speed', 'Ratio', 'Target'], rows);
console.log(`\nCalculated from ${JSON.stringify(costs)}:\n\n${expectedTable(costs)}`);
