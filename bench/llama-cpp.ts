// The two peers: node-llama-cpp in this process, and a native llama-bench.
import { execFileSync, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import type { Contender, Stream } from './contender';

export const [NODE_PEER, NATIVE_PEER] = ['node-llama-cpp', 'llama-bench'];

/** The little of node-llama-cpp that we call. It lives in peer/, so that the workspace never installs it. */
interface PeerModule {
  getLlama(options: object): Promise<{ loadModel(options: object): Promise<PeerModel> }>;
}

interface PeerModel {
  tokenize(text: string): number[];
  createContext(options: object): Promise<{ getSequence(): PeerSequence; dispose(): Promise<void> }>;
  dispose(): Promise<void>;
}

interface PeerSequence {
  readonly nextTokenIndex: number;
  clearHistory(): Promise<void>;
  eraseContextTokenRanges(ranges: { start: number; end: number }[]): Promise<void>;
  evaluate(tokens: number[], options: object): AsyncIterable<number>;
  controlledEvaluate(input: [number, object][]): Promise<{ next: { probabilities: Map<number, number> } }[]>;
}

function peerStream(sequence: PeerSequence): Stream {
  return {
    rewind: (start) =>
      start === 0
        ? sequence.clearHistory()
        : sequence.eraseContextTokenRanges([{ start, end: sequence.nextTokenIndex }]),
    async greedy(prompt, count) {
      const tokens: number[] = [];
      for await (const token of sequence.evaluate([...prompt], { temperature: 0, yieldEogToken: true })) {
        if (tokens.push(token) === count) break;
      }
      return tokens;
    },
    // Its quickest way: the logits stay in native code, which gives each row's best token.
    async stepAll(tokens) {
      await sequence.controlledEvaluate(tokens.map((token) => [token, { generateNext: { token: true } }]));
    },
    async draw(token, count) {
      const generateNext = { probabilities: true, options: { temperature: 1, topK: 0, topP: 1 } };
      for (let drawn = 0; drawn < count; drawn++) {
        const [{ next }] = await sequence.controlledEvaluate([[token, { generateNext }]]);
        let left = Math.random();
        for (const [candidate, probability] of next.probabilities) {
          token = candidate;
          if ((left -= probability) < 0) break;
        }
      }
    },
  };
}

export async function loadPeer(modelPath: string, threads: number): Promise<Contender> {
  const entry = createRequire(new URL('peer/', import.meta.url)).resolve('node-llama-cpp');
  const peer = (await import(pathToFileURL(entry).href)) as PeerModule;
  const llama = await peer.getLlama({ gpu: false, build: 'never', maxThreads: threads, logLevel: 'error' });
  const model = await llama.loadModel({ modelPath });
  return {
    name: NODE_PEER,
    encode: (text) => model.tokenize(text),
    async open(sequences, contextSize) {
      const context = await model.createContext({
        sequences,
        contextSize,
        batchSize: 512,
        threads,
        flashAttention: true,
      });
      const streams = Array.from({ length: sequences }, () => peerStream(context.getSequence()));
      return { streams, [Symbol.asyncDispose]: () => context.dispose() };
    },
    [Symbol.asyncDispose]: () => model.dispose(),
  };
}

/** It never samples, and computes the logits of a step's last row only. */
export class LlamaBench {
  private readonly flags: string[];

  constructor(
    private readonly program: string,
    file: string,
    threads: number,
  ) {
    this.flags = ['-m', file, '-t', String(threads), '-fa', '1', '--no-warmup', '-o', 'json'];
  }

  /** Tokens a second in each repetition. A short prompt comes first, in place of a warm-up as long as the work. */
  speeds({ rows = 0, decoded = 0, depth = 0, repetitions = 1 }): number[] {
    const prompts = depth > 0 ? '0' : `2,${rows}`;
    const work = ['-p', prompts, '-n', decoded, '-d', depth, '-r', repetitions].map(String);
    const output = execFileSync(this.program, [...this.flags, ...work], { encoding: 'utf8', stdio: 'pipe' });
    return (JSON.parse(output) as { samples_ts: number[] }[]).slice(-1)[0].samples_ts;
  }

  /** Its peak resident MiB on a short prompt, from Linux's /proc. It needs least when it does not map the file. */
  async peakMemory(): Promise<number> {
    const child = spawn(this.program, [...this.flags, '--mmap', '0', '-p', '16', '-n', '0', '-r', '1'], {
      stdio: 'ignore',
    });
    let peak = 0;
    while (child.exitCode === null && child.signalCode === null) {
      peak = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1] ?? peak);
      await setTimeout(5);
    }
    if (child.exitCode !== 0) throw new Error(`${this.program} failed.`);
    return peak / 1024;
  }
}
