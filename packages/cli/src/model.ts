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

/** Loads models onto one backend, with a progress bar, and disposes of them all. */
export class Loader implements AsyncDisposable {
  readonly backend: CpuBackend;
  private readonly models: Model[] = [];

  constructor(private readonly flags: ModelFlags) {
    this.backend = cpu({ threads: flags.threads });
  }

  async load(source: string, options: Pick<LoadOptions, 'mtp'> = {}): Promise<Model> {
    const bar = new ProgressBar(process.stderr);
    try {
      const model = await this.backend.load(source, {
        ...options,
        quantize: this.flags.quantize,
        onProgress: (progress) => bar.show(progress),
      });
      this.models.push(model);
      return model;
    } finally {
      bar.clear();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const model of this.models) await model.dispose();
  }
}
