// npx tsx bench/gpu/first-layers.ts folder bytes
// Writes as many layers of SmolLM2 as fit in so many bytes, as a model of their own, for a machine that is offline.
import { createReadStream, mkdirSync, rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quantizeModel, type WeightFormat } from '@tokenstep/models';
import { readGguf } from '../../packages/models/src/files/gguf';
import { isIndex, isText } from '../../packages/models/src/files/settings';
import { byteSize, elementCount } from '../../packages/models/src/files/tensor';
import { ggufChunks, typed, type OutputTensor } from '../../packages/models/src/quantize/gguf-writer';
import { SMOLLM2 } from '../../test/support/sources';

/** The whole table of tokens would take the room of fifteen layers. */
const FEWER_TOKENS = 8192;

const [folder, room] = [process.argv[2], Number(process.argv[3])];
const path = join(folder, 'whole.gguf');
mkdirSync(folder, { recursive: true });
await quantizeModel(SMOLLM2, path, { type: 'q4_0' });
const { encoded, metadata, tensors } = await readGguf(path);

const tokens = metadata.list('tokenizer.ggml.tokens', isText);
const kept = Number.isFinite(room) ? tokens.slice(0, FEWER_TOKENS) : tokens;
const known = new Set(kept);
const merges = metadata.list('tokenizer.ggml.merges', isText);
const isKept = (merge: string): boolean =>
  [...merge.split(' '), merge.replace(' ', '')].every((part) => known.has(part));

const all = tensors.map(({ name, shape: whole, offset, type }) => {
  const shape = name === 'token_embd.weight' ? [kept.length, whole[1]] : whole;
  const format = type as WeightFormat;
  const bytes = byteSize(format, elementCount(shape));
  const chunks: OutputTensor['chunks'] = () => createReadStream(path, { start: offset, end: offset + bytes - 1 });
  return { name, format, shape, chunks, bytes, layer: Number(/^blk\.(\d+)/.exec(name)?.[1] ?? -1) };
});
const headerBytes = Math.min(...tensors.map(({ offset }) => offset));
const upTo = (layers: number): typeof all => all.filter(({ layer }) => layer < layers);
const sizeOf = (layers: number): number => upTo(layers).reduce((total, { bytes }) => total + bytes, headerBytes);
let layers = Number(metadata.get('llama.block_count'));
while (layers > 0 && sizeOf(layers) > room) layers--;
if (layers === 0) throw new Error(`One layer takes ${sizeOf(1)} bytes, and there is room for ${room}.`);

const settings = new Map(encoded)
  .set('llama.block_count', typed.count(layers))
  .set('llama.vocab_size', typed.count(kept.length))
  .set('tokenizer.ggml.tokens', typed.texts(kept))
  .set(
    'tokenizer.ggml.token_type',
    typed.integers(metadata.list('tokenizer.ggml.token_type', isIndex).slice(0, kept.length)),
  )
  .set('tokenizer.ggml.merges', typed.texts(merges.filter(isKept)));
await writeFile(join(folder, 'SmolLM2-135M-Instruct-Q4_0.gguf'), ggufChunks(settings, upTo(layers)));
rmSync(path);
console.log(`The kit has ${layers} layers of SmolLM2.`);
