import type { Sequence } from './sequence';
import type { Token } from './token';
import type { Tokenizer } from './tokenizer';

/** A loaded model. */
export interface Model extends AsyncDisposable {
  /** What the model is. */
  readonly info: ModelInfo;
  /** Turns text into this model's tokens and back. */
  readonly tokenizer: Tokenizer;
  /** Starts an empty sequence. */
  createSequence(options?: SequenceOptions): Sequence;
  /** The attention cache that the model's sequences hold now. */
  cacheUsage(): CacheUsage;
  /** Refuses new work, waits for the steps already asked for, and frees the weights and every sequence's cache. */
  dispose(): Promise<void>;
}

/** Facts about a loaded model. None depends on the backend. */
export interface ModelInfo {
  /** The family, such as `'llama'`. */
  readonly architecture: string;
  /** The number of logits in a row. */
  readonly vocabSize: number;
  /** The most tokens that a sequence may hold. */
  readonly contextLength: number;
  /** The tokens that end a text or a turn. */
  readonly stopTokens: readonly Token[];
  /** A hash of the weights, their quantisation and the tokenizer. */
  readonly fingerprint: string;
  /** The number of weights. */
  readonly parameters: number;
  /** The size of the weights, after any quantisation. */
  readonly weightBytes: number;
  /** The bytes of weights that a step of one row reads, which bounds its speed. */
  readonly stepBytes: number;
}

/** How a sequence is scheduled. A fork has the options of its parent. */
export interface SequenceOptions {
  /** When waiting steps do not fit in one batch, those of a higher priority go first. Default: 0. */
  priority?: number;
}

/** A reading of a model's attention cache. */
export interface CacheUsage {
  /** Pages in use. One that sequences share counts once. */
  readonly pages: number;
  /** Their size. */
  readonly bytes: number;
}
