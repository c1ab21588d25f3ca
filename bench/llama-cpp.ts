// node-llama-cpp as a peer in this process.
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import type { Contender, Stream } from './contender';

export const NODE_PEER = 'node-llama-cpp';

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
