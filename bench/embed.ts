// npm run bench:embed -- [--threads 2] [--gguf <folder>]
// Sentences a second that all-MiniLM-L6-v2 embeds, from text to normalised vectors, beside transformers.js and
// node-llama-cpp. The second needs the files that make-embed-gguf.sh writes.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { embed } from '@tokenstep/core';
import { median, printTable, seconds, spread } from './statistics';

const [SENTENCES, ROUNDS] = [256, 5];
const MODEL = 'all-MiniLM-L6-v2';
const PRECISIONS = [
  { name: 'float32', quantize: undefined, dtype: 'fp32', gguf: 'F32' },
  { name: '8 bits', quantize: 'q8_0', dtype: 'q8', gguf: 'Q8_0' },
] as const;
type Precision = (typeof PRECISIONS)[number];

interface Side {
  readonly name: string;
  embed(texts: string[]): Promise<ArrayLike<number>[]>;
}

/** The little of the peers that we call. They live in peer/, so that the workspace never installs them. */
interface TransformersModule {
  pipeline(
    task: string,
    model: string,
    options: object,
  ): Promise<(texts: string[], options: object) => Promise<{ data: Float32Array; dims: number[] }>>;
}
interface LlamaModule {
  getLlama(options: object): Promise<{ loadModel(options: object): Promise<LlamaModel> }>;
}
interface LlamaModel {
  createEmbeddingContext(options: object): Promise<{ getEmbeddingFor(text: string): Promise<{ vector: number[] }> }>;
}

const { values } = parseArgs({ options: { threads: { type: 'string' }, gguf: { type: 'string' } } });
const threads = Number(values.threads ?? availableParallelism());
const ggufFolder = values.gguf ?? fileURLToPath(new URL('models/embed', import.meta.url));
const requirePeer = createRequire(new URL('peer/', import.meta.url));

const CLAUSES = [
  'the river floods the lower fields',
  'a committee postponed its decision until the accounts had been audited',
  'nobody answered',
  'the overnight train to Trieste was cancelled',
  'her software compresses photographs without any visible loss',
  'prices rose by 4.2% in March',
  'two hikers found an unexploded shell near the summit',
];

/** One to four clauses, so that the lengths vary as those of real sentences do. */
function sentence(index: number): string {
  const clauses = Array.from({ length: 1 + (index % 4) }, (_, place) => CLAUSES[(index * (place + 1) + place) % 7]);
  return `On day ${index}, ${clauses.join(', and ')}.`;
}

async function tokenstep({ quantize }: Precision): Promise<Side> {
  const model = await cpu({ threads }).load(`hf:sentence-transformers/${MODEL}`, { quantize });
  return { name: 'tokenstep', embed: (texts) => embed(model, texts) };
}

/** It pads a batch to its longest text, so it is also given small batches of texts of like length, which suit it best. */
async function transformersJs({ dtype }: Precision): Promise<Side[]> {
  const peer = requirePeer('@huggingface/transformers') as TransformersModule;
  const options = { dtype, session_options: { intraOpNumThreads: threads, interOpNumThreads: 1 } };
  const extract = await peer.pipeline('feature-extraction', `Xenova/${MODEL}`, options);
  async function inOneCall(texts: string[]): Promise<Float32Array[]> {
    const { data, dims } = await extract(texts, { pooling: 'mean', normalize: true });
    return texts.map((_, index) => data.subarray(index * dims[1], (index + 1) * dims[1]));
  }
  async function sorted(texts: string[]): Promise<Float32Array[]> {
    const order = [...texts.keys()].sort((a, b) => texts[a].length - texts[b].length);
    const vectors: Float32Array[] = [];
    for (let first = 0; first < order.length; first += 16) {
      const batch = order.slice(first, first + 16);
      (await inOneCall(batch.map((index) => texts[index]))).forEach((vector, at) => (vectors[batch[at]] = vector));
    }
    return vectors;
  }
  return [
    { name: 'transformers.js, one call', embed: inOneCall },
    { name: 'transformers.js, sorted by length into 16s', embed: sorted },
  ];
}

async function nodeLlamaCpp({ gguf }: Precision): Promise<Side[]> {
  const modelPath = join(ggufFolder, `${MODEL}-${gguf}.gguf`);
  if (!existsSync(modelPath)) {
    console.warn(`Leaving out node-llama-cpp, since there is no ${modelPath}: run bench/make-embed-gguf.sh.`);
    return [];
  }
  const peer = (await import(pathToFileURL(requirePeer.resolve('node-llama-cpp')).href)) as LlamaModule;
  const llama = await peer.getLlama({ gpu: false, build: 'never', maxThreads: threads, logLevel: 'error' });
  const context = await (await llama.loadModel({ modelPath })).createEmbeddingContext({ threads });
  const embedOne = async (text: string): Promise<number[]> => (await context.getEmbeddingFor(text)).vector;
  return [{ name: 'node-llama-cpp', embed: (texts) => Promise.all(texts.map(embedOne)) }];
}

function cosine(a: ArrayLike<number>, b: ArrayLike<number>): number {
  const dot = (x: ArrayLike<number>, y: ArrayLike<number>): number =>
    Array.from(x).reduce((sum, value, index) => sum + value * y[index], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

const texts = Array.from({ length: SENTENCES }, (_, index) => sentence(index));
const rows: string[][] = [];
let exact: ArrayLike<number>[] | undefined;
for (const precision of PRECISIONS) {
  const sides = [await tokenstep(precision), ...(await transformersJs(precision)), ...(await nodeLlamaCpp(precision))];
  // This pass warms each side up, and shows how far its vectors are from ours in float32.
  const worstCosines: number[] = [];
  for (const side of sides) {
    const vectors = await side.embed(texts);
    exact ??= vectors;
    worstCosines.push(Math.min(...exact.map((vector, index) => cosine(vector, vectors[index]))));
  }
  const speeds = sides.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) {
      // The last side's threads spin for a while before they sleep.
      await setTimeout(300);
      speeds[index].push(SENTENCES / (await seconds(() => side.embed(texts))));
    }
  }
  for (const [index, { name }] of sides.entries()) {
    const lead = index === 0 ? '' : (median(speeds[0]) / median(speeds[index])).toFixed(2);
    rows.push([precision.name, name, spread(speeds[index], 0), lead, worstCosines[index].toFixed(5)]);
  }
}
console.log(`${cpus()[0].model}, ${threads} threads, ${SENTENCES} sentences, ${ROUNDS} rounds\n`);
printTable(['Weights', 'Program', 'Sentences a second', 'tokenstep over it', 'Lowest cosine with float32'], rows);
