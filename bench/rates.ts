// Our side of each work, in tokens a second.
import { generate, type GenerateOptions, type Model } from '@tokenstep/core';
import { createSampler, type SamplerState } from '@tokenstep/sampler';
import { seconds } from './statistics';

export const TOP_K = createSampler({ temperature: 0.8, topK: 40, seed: 1 });
/** The length of a prompt that is there only to begin with. */
export const SHORT = 33;
let prompts = 0;

/** Never the same twice, so that the prefix cache does not help. */
export function promptOf(length: number): number[] {
  prompts++;
  return Array.from({ length }, (_, index) => (index * index + (prompts >> (index % 2 ? 8 : 0)) * (index + 1)) % 349);
}

export async function prefillRate(model: Model, length: number): Promise<number> {
  using sequence = model.createSequence({ sharePrefix: false });
  return length / (await seconds(() => sequence.step(promptOf(length))));
}

export interface Decode extends Pick<GenerateOptions<SamplerState>, 'sampler' | 'greedyChunk'> {
  readonly depth?: number;
  readonly streams?: number;
}

/** Of the ready-made loop, from its first token on. */
export async function decodeRate(model: Model, tokens: number, decode: Decode = {}): Promise<number> {
  const { depth = 0, streams = 1, ...options } = decode;
  const requests = Array.from({ length: streams }, () => ({ ...options, prompt: promptOf(depth ? depth + 1 : SHORT) }));
  const run = (maxTokens: number): Promise<unknown> =>
    Promise.all(requests.map((request) => generate(model, { ...request, maxTokens, ignoreEos: true })));
  await run(1); // fills the prefix cache
  const start = await seconds(() => run(1));
  return (streams * tokens) / ((await seconds(() => run(tokens + 1))) - start);
}

/** Of a hand-written loop that reads every row of logits, and samples from it. */
export async function ownLoopRate(model: Model, tokens: number): Promise<number> {
  using sequence = model.createSequence({ sharePrefix: false });
  const row = new Float32Array(model.info.vocabSize);
  await sequence.step(promptOf(SHORT));
  const loop = async (): Promise<void> => {
    for (let count = 0; count < tokens; count++) {
      sequence.commit();
      await sequence.step([TOP_K.sample(sequence.logits(undefined, row), sequence.tokens)]);
    }
  };
  return tokens / (await seconds(loop));
}
