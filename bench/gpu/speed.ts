// The GPU's speed beside its peers', on random weights in a real model's shape.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import type { CudaBackend } from '@tokenstep/backend-cuda';
import { crossCheck, generate, type Model } from '@tokenstep/core';
import { LlamaBench } from '../llama-bench';
import { wholeLlama } from '../shapes';
import { writeDesign } from '../write-shape';
import { candidateTable } from './candidates';
import { profileTable } from './profile';
import type { PyTorch } from './pytorch';
import { decodeRate, ownLoopRate, prefillRate, promptOf, TOP_K } from '../rates';
import type { Scale } from './scale';
import { tableOf, takeTurns, type Rates, type Side } from './turns';

export interface Peers {
  readonly llamaBench?: string;
  readonly pyTorch: PyTorch;
}

const [GREEDY, SAMPLED] = ['One stream, greedy', 'One stream, top-k 40'];
const deep = (tokens: number): string => `One stream, at a depth of ${32 * tokens}`;
const prefill = (length: number): string => `Prefill of ${length}`;

/** Gives a section of the page for each format. */
export async function* timeGpu(gpu: CudaBackend, scale: Scale, folder: string, peers: Peers): AsyncGenerator<string> {
  const { tokens, rounds } = scale;
  for (const format of ['q8_0', 'q4_k'] as const) {
    const [file, timings] = [join(folder, 'random.gguf'), join(folder, `${format}.tsv`)];
    await writeDesign(file, wholeLlama(scale.onGpu), format);
    {
      process.env.TOKENSTEP_CUDA_TIMINGS = timings;
      await using checked = await crossCheck(gpu, cpu()).load(file);
      delete process.env.TOKENSTEP_CUDA_TIMINGS;
      await generate(checked, { prompt: promptOf(tokens + 7), maxTokens: 6, sampler: TOP_K });
    }
    await using model = await gpu.load(file, { scheduler: { idleCacheBytes: 2 ** 30 } });

    const sides = [ourSide(model, tokens)];
    if (peers.llamaBench) sides.push(llamaSide(new LlamaBench(peers.llamaBench, file, cpu().threads), tokens));
    if (await peers.pyTorch.isReady) sides.push(pyTorchSide(peers.pyTorch, tokens));
    await sides[0].round(); // as the peers warm up too
    const { stepBytes } = model.info;
    const share = (work: string, rate: number): string =>
      work.startsWith('One stream') ? `${((100 * rate * stepBytes) / gpu.device.bytesPerSecond).toFixed(1)}%` : '';
    yield [
      `## ${format.toUpperCase()}`,
      `A token reads ${(stepBytes / 1e9).toFixed(2)} GB. A prompt and a few tokens after it had the CPU's bits.`,
      tableOf(sides, await takeTurns(sides, rounds), [{ title: 'Weights read, of the peak', cell: share }]),
      await profileTable(model, tokens),
      candidateTable(timings),
    ].join('\n\n');
    rmSync(file);
  }
}

function ourSide(model: Model, tokens: number): Side {
  const round = async (): Promise<Rates> => ({
    [GREEDY]: await decodeRate(model, 2 * tokens),
    [SAMPLED]: await decodeRate(model, 2 * tokens, { sampler: TOP_K }),
    'One stream, top-k 40, without chunks': await decodeRate(model, tokens, { sampler: TOP_K, greedyChunk: 1 }),
    'One stream, in an own loop': await ownLoopRate(model, tokens),
    [deep(tokens)]: await decodeRate(model, tokens, { depth: 32 * tokens }),
    '8 streams, in all': await decodeRate(model, tokens, { streams: 8 }),
    '32 streams, in all': await decodeRate(model, tokens, { streams: 32 }),
    [prefill(4 * tokens)]: await prefillRate(model, 4 * tokens),
    [prefill(32 * tokens)]: await prefillRate(model, 32 * tokens),
  });
  return { name: 'tokenstep', round };
}

/** It never samples, so its one figure stands against both of our samplers. */
function llamaSide(peer: LlamaBench, tokens: number): Side {
  const round = (): Rates => {
    const [short, long, decode] = peer.warmSpeeds('-p', `${4 * tokens},${32 * tokens}`, '-n', 2 * tokens);
    const [atDepth] = peer.warmSpeeds('-p', 0, '-n', tokens, '-d', 32 * tokens);
    const decodes = { [GREEDY]: decode, [SAMPLED]: decode, [deep(tokens)]: atDepth };
    return { ...decodes, [prefill(4 * tokens)]: short, [prefill(32 * tokens)]: long };
  };
  return { name: peer.name, round };
}

function pyTorchSide(peer: PyTorch, tokens: number): Side {
  const round = async (): Promise<Rates> => {
    const [decode, short, long] = await peer.rates();
    return { [GREEDY]: decode, [prefill(4 * tokens)]: short, [prefill(32 * tokens)]: long };
  };
  return { name: 'PyTorch, bfloat16', round };
}
