// Prints a hash of the logits of each GGUF file in the folder that is given. It is the same on every platform, and this
// fails unless it is the same for every instruction set here.
import { createHash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { cpu, supportedIsas } from '@tokenstep/backend-cpu';

const folder = process.argv[2];
const tokens = Array.from({ length: 20 }, (_, row) => (row * 37) % 100);

for (const file of readdirSync(folder).sort()) {
  // A prediction head is no model by itself.
  if (!file.endsWith('.gguf') || file.startsWith('mtp-')) continue;
  const hashes = new Set();
  for (const isa of supportedIsas()) {
    const model = await cpu({ isa, threads: 2 }).load(join(folder, file));
    const sequence = model.createSequence();
    const hash = createHash('sha256');
    await sequence.step(tokens, { logits: 'all' });
    for (const row of tokens.keys()) hash.update(sequence.logits(row));
    hashes.add(hash.digest('hex'));
    await model.dispose();
  }
  if (hashes.size > 1) throw new Error(`The instruction sets disagree on ${file}.`);
  console.log([...hashes][0], file);
}
