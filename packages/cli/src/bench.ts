import { createHash } from 'node:crypto';
import type { CpuBackend } from '@tokenstep/backend-cpu';
import { greedyToken, type Backend, type Model } from '@tokenstep/core';
import type { Command } from 'commander';
import { integer } from './flags';
import { Loader, modelCommand, type ModelFlags } from './model';

interface BenchFlags extends ModelFlags {
  prefill?: number;
  decode?: number;
  runs: number;
  json?: boolean;
}

interface Run {
  /** Tokens a second. */
  readonly prefill: number;
  readonly decode: number;
  readonly logitsHash: string;
}

export function benchCommand(): Command {
  return modelCommand('bench')
    .description('time a prefill and a decode, and hash their logits')
    .option('--prefill <n>', 'tokens in the prefill (default: 512)', integer(1))
    .option('--decode <n>', 'tokens to decode, from an empty sequence (default: 128)', integer(1))
    .option('--runs <n>', 'runs to take the median of', integer(1), 3)
    .option('--json', 'print one JSON object')
    .action(bench);
}

async function bench(source: string, flags: BenchFlags): Promise<void> {
  await using loader = new Loader(flags);
  const model = await loader.load(source);
  const { architecture, contextLength, stepBytes, weightBytes } = model.info;
  const { prefill: prefillTokens = Math.min(512, contextLength), decode: decodeTokens = Math.min(128, contextLength) } =
    flags;

  await measure(model, Math.min(prefillTokens, 16), 1); // warms up
  const runs: Run[] = [];
  while (runs.length < flags.runs) runs.push(await measure(model, prefillTokens, decodeTokens));
  const prefill = median(runs.map((run) => run.prefill));
  const decode = median(runs.map((run) => run.decode));
  const bandwidth = (decode * stepBytes) / 1e9;
  // Runs that disagreed would show as more than one hash.
  const logitsHash = [...new Set(runs.map((run) => run.logitsHash))].join(' ');
  const { name: backend, isa, threads } = loader.backend as Backend & Partial<CpuBackend>;

  const lines = [
    `model      ${architecture}, ${(weightBytes / 1e6).toFixed(0)} MB of weights`,
    `backend    ${loader.description}`,
    `prefill    ${prefill.toFixed(1)} tokens/s (${prefillTokens} tokens)`,
    `decode     ${decode.toFixed(1)} tokens/s (${decodeTokens} tokens)`,
    `bandwidth  ${bandwidth.toFixed(1)} GB/s of weights while decoding`,
    `logits     ${logitsHash}`,
  ];
  const report = { backend, isa, threads, prefillTokens, decodeTokens, prefill, decode, bandwidth, logitsHash };
  console.log(flags.json ? JSON.stringify(report) : lines.join('\n'));
}

/** A user's own loop, which reads every row of logits. Only the hashing is left out of the time. */
async function measure(model: Model, prefillTokens: number, decodeTokens: number): Promise<Run> {
  const hash = createHash('sha256');
  const logits = new Float32Array(model.info.vocabSize);
  using sequence = model.createSequence({ sharePrefix: false });
  let token = 0;
  const timeStep = async (tokens: number[]): Promise<number> => {
    const started = performance.now();
    await sequence.step(tokens);
    sequence.commit();
    token = greedyToken(sequence.logits(undefined, logits));
    const seconds = (performance.now() - started) / 1000;
    hash.update(logits);
    return seconds;
  };

  const prefill =
    prefillTokens /
    (await timeStep(Array.from({ length: prefillTokens }, (_, index) => (index * 7919) % logits.length)));
  sequence.rewind(0);
  let seconds = 0;
  for (let done = 0; done < decodeTokens; done++) seconds += await timeStep([token]);
  return { prefill, decode: decodeTokens / seconds, logitsHash: hash.digest('hex').slice(0, 16) };
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
