// The CPU backend beside llama.cpp, on the processors of the GPU's machine.
import { cpus } from 'node:os';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { LlamaBench } from '../llama-bench';
import { wholeLlama } from '../shapes';
import { writeDesign } from '../write-shape';
import { ownLoopRate, prefillRate } from '../rates';
import type { Scale } from './scale';
import { tableOf, takeTurns, type Rates, type Side } from './turns';

export async function timeProcessors(scale: Scale, folder: string, llamaBench?: string): Promise<string> {
  const backend = cpu();
  const { tokens, rounds } = scale;
  const [decoded, prompt] = [tokens / 2, 4 * tokens];
  const parts = ['## The CPU backend', `${cpus()[0].model.trim()}, ${backend.isa}, ${backend.threads} threads.`];
  for (const format of ['q8_0', 'q4_k'] as const) {
    const file = join(folder, 'small.gguf');
    await writeDesign(file, wholeLlama(scale.onCpu), format);
    await using model = await backend.load(file);
    const name = format.toUpperCase();
    const named = (decode: number, prefill: number): Rates => ({
      [`${name}, decode`]: decode,
      [`${name}, prefill of ${prompt}`]: prefill,
    });
    const ours = async (): Promise<Rates> => named(await ownLoopRate(model, decoded), await prefillRate(model, prompt));
    const sides: Side[] = [{ name: 'tokenstep', round: ours }];
    if (llamaBench) {
      const peer = new LlamaBench(`${llamaBench} -dev none`, file, backend.threads);
      const round = (): Rates => {
        const [prefill, decode] = peer.warmSpeeds('-p', prompt, '-n', decoded);
        return named(decode, prefill);
      };
      sides.push({ name: peer.name, round });
    }
    await ours();
    parts.push(tableOf(sides, await takeTurns(sides, rounds)));
  }
  return parts.join('\n\n');
}
