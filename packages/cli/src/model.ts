import { basename } from 'node:path';
import type { Backend, LoadOptions, Lora, Model } from '@tokenstep/core';
import { Command } from 'commander';
import { backendOptions, chooseBackend, type BackendFlags } from './backend';
import { formatOption, integer, loraList, MIB, MODEL_ARGUMENT } from './flags';
import { ProgressBar } from './progress';
import { localFlags, splitBackend, splitOptions, type SplitFlags } from './split';

export interface ModelFlags extends BackendFlags, SplitFlags {
  quantize?: LoadOptions['quantize'];
  contextLength?: number;
  weightMib?: number;
  lora?: Lora[];
}

/** A command whose first argument is a model, with the flags that say how to load it. */
export function modelCommand(name: string): Command {
  const command = new Command(name)
    .argument(...MODEL_ARGUMENT)
    .option('--context-length <n>', "the most tokens in a sequence (default: the model's own)", integer(1))
    .option(
      '--weight-mib <n>',
      'the most memory for weights, past which experts stay on disk (default: what is free)',
      integer(1),
    )
    .addOption(formatOption('--quantize <format>', 'convert the weights as they load'))
    .option('--lora <adapter[@scale]>', 'a PEFT folder, a GGUF adapter or hf:owner/repo; may be repeated', loraList);
  for (const option of [...backendOptions(), ...splitOptions()]) command.addOption(option);
  return command;
}

/** The last part of a source's path, or of its address without the revision and the query. */
export function modelName(source: string): string {
  return basename(/^https?:/i.test(source) ? source.replace(/(\/tree\/[^/?#]+\/?)?([?#].*)?$/, '') : source);
}

/** Loads models onto one backend, with a progress bar, and disposes of them all. */
export class Loader implements AsyncDisposable {
  readonly backend: Backend;
  /** A few words on the backend. */
  readonly description: string;
  /** For the models after the first, which the stages of a split do not have. */
  private readonly local: Backend;
  private readonly models: Model[] = [];

  /** @param shared - Options for every model, so that a draft model's cache is bounded too. */
  constructor(
    private readonly flags: ModelFlags,
    private readonly shared: Pick<LoadOptions, 'chatTemplate' | 'scheduler'> = {},
  ) {
    const { backend, description } = chooseBackend(localFlags(flags));
    this.local = backend;
    this.backend = flags.split ? splitBackend(flags.split, flags, backend) : backend;
    this.description = flags.split ? `split over ${flags.split.map(({ place }) => place).join(', ')}` : description;
  }

  async load(source: string, options: Pick<LoadOptions, 'mtp' | 'draftHead'> = {}): Promise<Model> {
    const bar = new ProgressBar(process.stderr);
    // A draft model, or any other after the first, keeps its own context and template, and takes no adapter.
    const isFirst = this.models.length === 0;
    const { contextLength, weightMib, lora } = isFirst ? this.flags : ({} as Partial<ModelFlags>);
    try {
      const model = await (isFirst ? this.backend : this.local).load(source, {
        ...this.shared,
        ...options,
        contextLength,
        weightBudget: weightMib && weightMib * MIB,
        chatTemplate: isFirst ? this.shared.chatTemplate : undefined,
        quantize: this.flags.quantize,
        onProgress: (progress) => bar.show(progress),
      });
      this.models.push(model);
      return lora ? await model.adapt({ lora }) : model;
    } finally {
      bar.clear();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const model of this.models) await model.dispose();
  }
}
