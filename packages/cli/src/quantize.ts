import { stat } from 'node:fs/promises';
import { expandPath, quantizeModel, type QuantizeOptions } from '@tokenstep/models';
import { Command } from 'commander';
import { formatOption, MODEL_ARGUMENT } from './flags';
import { formatBytes, ProgressBar } from './progress';

export function quantizeCommand(): Command {
  return new Command('quantize')
    .description('write a model as a quantised GGUF file, which llama.cpp loads too')
    .argument(...MODEL_ARGUMENT)
    .argument('<output>', 'the .gguf file to write')
    .addOption(formatOption('--type <format>', 'the format of the matrices').default('q8_0'))
    .action(quantize);
}

async function quantize(source: string, output: string, { type }: Pick<QuantizeOptions, 'type'>): Promise<void> {
  // Left to itself, a signal would end the process with the unfinished file still there.
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(name, () => controller.abort(name));
  const { signal } = controller;
  const bar = new ProgressBar(process.stderr, 'Writing');
  try {
    await quantizeModel(source, output, { type, signal, onProgress: (progress) => bar.show(progress) });
  } finally {
    bar.clear();
    if (signal.aborted) process.kill(process.pid, signal.reason as string);
  }
  const path = expandPath(output);
  console.error(`Wrote ${path}: ${formatBytes((await stat(path)).size)}`);
}
