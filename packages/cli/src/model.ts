import { cpu, type CpuBackend } from '@tokenstep/backend-cpu';
import type { LoadOptions, Model } from '@tokenstep/core';
import { Command, Option } from 'commander';
import { integer } from './flags';
import { ProgressBar } from './progress';

export interface ModelFlags {
  threads?: number;
  quantize?: LoadOptions['quantize'];
}

/** A command whose first argument is a model, with the flags that say how to load it. */
export function modelCommand(name: string): Command {
  return new Command(name)
    .argument('<model>', 'a .gguf file, a Hugging Face model folder, or hf:owner/repo[/file.gguf]')
    .option('--threads <n>', 'threads to compute on (default: every processor allowed)', integer(1))
    .addOption(new Option('--quantize <format>', 'convert the weights as they load').choices(['q8_0', 'q4_0']));
}

export async function load(
  source: string,
  { threads, quantize }: ModelFlags,
): Promise<{ backend: CpuBackend; model: Model }> {
  const backend = cpu({ threads });
  const bar = new ProgressBar(process.stderr);
  try {
    return { backend, model: await backend.load(source, { quantize, onProgress: (progress) => bar.show(progress) }) };
  } finally {
    bar.clear();
  }
}
