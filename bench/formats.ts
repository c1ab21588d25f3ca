// npx tsx bench/formats.ts <folder that test/fixtures/make/real_formats.py wrote>
// How far our probabilities are from llama.cpp's on each file, and how far each engine's are from the exact ones.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { openModel } from '@tokenstep/models';
import { allLogits, logProbabilities } from '../test/support/logits';
import { formatTable } from './statistics';

const folder = process.argv[2];

async function ourLogits(name: string, tokens: number[]): Promise<Float32Array[]> {
  await using model = await cpu().load(join(folder, `${name}.gguf`));
  return await allLogits(model, tokens);
}

function storedLogits(name: string, rows: number): Float32Array[] {
  const all = new Float32Array(new Uint8Array(readFileSync(join(folder, name))).buffer);
  const width = all.length / rows;
  return Array.from({ length: rows }, (_, row) => all.subarray(row * width, (row + 1) * width));
}

function meanDivergence(from: Float32Array[], to: Float32Array[]): string {
  const divergences = from.map((row, index) => {
    const other = logProbabilities(to[index]);
    return logProbabilities(row).reduce((sum, own, token) => sum + Math.exp(own) * (own - other[token]), 0);
  });
  return (divergences.reduce((sum, each) => sum + each) / from.length).toPrecision(2);
}

const rows: string[][] = [];
for (const file of readdirSync(folder).filter((name) => name.endsWith('.logits'))) {
  const format = file.replace('.logits', '');
  const tokens = JSON.parse(readFileSync(join(folder, `${format}.json`), 'utf8')) as number[];
  const { weights } = (await openModel(join(folder, `${format}.gguf`))).plan;
  const [theirs, exact] = [file, `${format}.exact`].map((name) => storedLogits(name, tokens.length));
  const ours = await ourLogits(format, tokens);
  rows.push([
    format.toUpperCase(),
    String(weights.filter((weight) => weight.format === format).length),
    meanDivergence(theirs, ours),
    meanDivergence(exact, ours),
    meanDivergence(exact, theirs),
  ]);
}
console.log(
  formatTable(['Format', 'Matrices', 'Ours from llama.cpp', 'Ours from exact', 'llama.cpp from exact'], rows),
);
