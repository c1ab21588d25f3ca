import type { OptionNames } from '../option-names';
import type { Model } from './model';
import type { SchedulerOptions } from './scheduling';

/** Something that evaluates models. Every backend gives the same logits for the same model and tokens. */
export interface Backend {
  /** A short name, such as `'cpu'`. */
  readonly name: string;
  /** Loads a `.gguf` file, a Hugging Face model folder, `'hf:owner/repo[/file]'`, or an address on huggingface.co. */
  load(source: string, options?: LoadOptions): Promise<Model>;
}

/** How to load a model. */
export interface LoadOptions {
  /** The most tokens that a sequence may hold. Default and maximum: the model's own limit. It reserves no memory. */
  contextLength?: number;
  /** Converts the matrices that are stored in a larger format while they load. */
  quantize?: 'q8_0' | 'q4_0';
  /**
   * The most bytes of weights to hold in the backend's memory. Past it, experts and lookup tables are read from the
   * model's files as steps need them, which changes no logit. Default: what the free memory allows.
   */
  weightBudget?: number;
  /** Loads the model's multi-token prediction head, for `mtpDrafter`. A model without one is refused. Default: false. */
  mtp?: boolean;
  /**
   * An EAGLE-3 or a DFlash head that was trained for this model, as a folder or `'hf:owner/repo'`, or a GGUF file that
   * has only the model's own head. It becomes the model's prediction head, in place of `mtp`.
   */
  draftHead?: string;
  /** A Jinja chat template to use in place of the model's. */
  chatTemplate?: string;
  /** The limits on batches, the queue and the cache. */
  scheduler?: SchedulerOptions;
  /** Stops the load, which then rejects with the signal's reason. A stopped download resumes on the next load. */
  signal?: AbortSignal;
  /** Called as bytes are downloaded, and then as weights are read. */
  onProgress?: (progress: LoadProgress) => void;
}

/** The names that {@link LoadOptions} has. */
export const LOAD_OPTIONS: OptionNames<LoadOptions> = {
  contextLength: true,
  quantize: true,
  weightBudget: true,
  mtp: true,
  draftHead: true,
  chatTemplate: true,
  scheduler: true,
  signal: true,
  onProgress: true,
};

/** How far one stage of a load has come. */
export interface LoadProgress {
  /** `'download'` for each file that is not cached, then `'load'` for the weights. */
  readonly stage: 'download' | 'load';
  /** The file being downloaded, or the source being loaded. */
  readonly name: string;
  /** Bytes done so far. */
  readonly bytes: number;
  /** Bytes in all. */
  readonly totalBytes: number;
}
