import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

/** An engine with one empty sequence. */
export interface Contender {
  /** Evaluates a prompt from nothing, and chooses `count` tokens greedily. */
  generate(prompt: readonly number[], count: number): Promise<number[]>;
  encode(text: string): number[];
}

/** The little of node-llama-cpp that we call. It lives in peer/, so that the workspace never installs it. */
interface PeerModule {
  getLlama(options: object): Promise<{ loadModel(options: object): Promise<PeerModel> }>;
}

interface PeerModel {
  tokenize(text: string): number[];
  createContext(options: object): Promise<{ getSequence(): PeerSequence }>;
}

interface PeerSequence {
  clearHistory(): Promise<void>;
  evaluate(tokens: number[], options: object): AsyncIterable<number>;
}

export async function loadPeer(modelPath: string, threads: number): Promise<Contender> {
  const entry = createRequire(new URL('peer/', import.meta.url)).resolve('node-llama-cpp');
  const peer = (await import(pathToFileURL(entry).href)) as PeerModule;
  const llama = await peer.getLlama({ gpu: false, build: 'never', maxThreads: threads, logLevel: 'error' });
  const model = await llama.loadModel({ modelPath });
  const context = await model.createContext({ contextSize: 1024, batchSize: 512, threads, flashAttention: true });
  const sequence = context.getSequence();
  return {
    encode: (text) => model.tokenize(text),
    async generate(prompt, count) {
      await sequence.clearHistory();
      const tokens: number[] = [];
      for await (const token of sequence.evaluate([...prompt], { temperature: 0, yieldEogToken: true })) {
        if (tokens.push(token) === count) break;
      }
      return tokens;
    },
  };
}

/** Tokens a second from a native llama-bench, which does not sample: of the prefill, or of a decode of `count` tokens. */
export function llamaBench(
  program: string,
  file: string,
  threads: number,
  promptLength: number,
  count: number,
): number {
  const work = count === 1 ? ['-p', promptLength, '-n', 0] : ['-p', 0, '-n', count];
  const flags = ['-m', file, '-t', threads, '-fa', 1, '-r', 1, '-o', 'json', ...work].map(String);
  return (JSON.parse(execFileSync(program, flags, { encoding: 'utf8', stdio: 'pipe' })) as { avg_ts: number }[])[0]
    .avg_ts;
}
