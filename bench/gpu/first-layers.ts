// npx tsx bench/gpu/first-layers.ts folder bytes
// Writes as many layers of SmolLM2 as fit in so many bytes, as a model of their own, for a machine that is offline.
import { createReadStream, mkdirSync, rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quantizeModel, type WeightFormat } from '@tokenstep/models';
import { readGguf } from '../../packages/models/src/files/gguf';
import { byteSize, elementCount } from '../../packages/models/src/files/tensor';
import { ggufChunks, typed, type OutputTensor } from '../../packages/models/src/quantize/gguf-writer';
import { SMOLLM2 } from '../../test/support/sources';

const [folder, room] = [process.argv[2], Number(process.argv[3])];
const whole = join(folder, 'whole.gguf');
mkdirSync(folder, { recursive: true });
await quantizeModel(SMOLLM2, whole, { type: 'q4_0' });
const { encoded, metadata, tensors } = await readGguf(whole);

const all = tensors.map(({ name, shape, offset, type }) => {
  const format = type as WeightFormat;
  const bytes = byteSize(format, elementCount(shape));
  const chunks: OutputTensor['chunks'] = () => createReadStream(whole, { start: offset, end: offset + bytes - 1 });
  return { name, format, shape, chunks, bytes, layer: Number(/^blk\.(\d+)/.exec(name)?.[1] ?? -1) };
});
const headerBytes = Math.min(...tensors.map(({ offset }) => offset));
const upTo = (layers: number): typeof all => all.filter(({ layer }) => layer < layers);
const sizeOf = (layers: number): number => upTo(layers).reduce((total, { bytes }) => total + bytes, headerBytes);
let layers = Number(metadata.get('llama.block_count'));
while (layers > 0 && sizeOf(layers) > room) layers--;
if (layers === 0) throw new Error(`One layer takes ${sizeOf(1)} bytes, and there is room for ${room}.`);

const settings = new Map(encoded).set('llama.block_count', typed.count(layers));
await writeFile(join(folder, 'SmolLM2-135M-Instruct-Q4_0.gguf'), ggufChunks(settings, upTo(layers)));
rmSync(whole);
console.log(`The kit has ${layers} layers of SmolLM2.`);
