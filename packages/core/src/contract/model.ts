import { TokenstepError } from '../errors';
import type { Counters } from './counters';
import type { FramedText, PoolOptions, RetrievalInfo } from './retrieval';
import type { CacheUsage, Capacity, SequenceOptions } from './scheduling';
import type { Sequence } from './sequence';
import type { Token } from './token';
import type { Tokenizer } from './tokenizer';
import type { AdaptOptions } from './variant';

/** A loaded model. */
export interface Model extends AsyncDisposable {
  /** What the model is. */
  readonly info: ModelInfo;
  /** Turns text into this model's tokens and back. */
  readonly tokenizer: Tokenizer;
  /** Starts an empty sequence. A model that cannot generate refuses, with `UNSUPPORTED_MODEL`. */
  createSequence(options?: SequenceOptions): Sequence;
  /**
   * A variant with LoRA adapters or steering vectors. It is a model with a fingerprint and a prefix cache of its own, and
   * shares this one's weights, memory budget, batches and counters. Disposing of the loaded model disposes of it too.
   */
  adapt(options: AdaptOptions): Promise<Model>;
  /** The logits that the final norm and the output matrix make of a hidden state. Calls that wait together are one batch. */
  unembed(hidden: ArrayLike<number>): Promise<Float32Array>;
  /** One vector for each text, made of its tokens' states after any final norm. `embed` and `rerank` are built on it. */
  pool(texts: readonly FramedText[], options: PoolOptions): Promise<Float32Array[]>;
  /** What the cache holds now. */
  cacheUsage(): CacheUsage;
  /** How much more work the model can take now. */
  capacity(): Capacity;
  /** A snapshot of what the scheduler and the backend have counted. */
  counters(): Counters;
  /** Starts the counts again from zero. */
  resetCounters(): void;
  /** Turns on or off the timing of each operation of the plan, which slows steps a little. It starts off. */
  profileOperations(enabled: boolean): void;
  /** Refuses new work, waits for the steps already asked for, and frees the weights and every sequence's cache. */
  dispose(): Promise<void>;
}

/** Facts about a loaded model. None depends on the backend. */
export interface ModelInfo {
  /** The family, such as `'llama'`. */
  readonly architecture: string;
  /** The number of tokens, which is that of the logits in a row. */
  readonly vocabSize: number;
  /** The most tokens that a sequence may hold. `Infinity` for a model without attention. */
  readonly contextLength: number;
  /** How many layers there are, which is the number of the last hidden state. */
  readonly layers: number;
  /** The width of a hidden state. 0 if the model gives none. */
  readonly hiddenSize: number;
  /** The tokens that end a text or a turn. */
  readonly stopTokens: readonly Token[];
  /** How the model's makers recommend that it be sampled. `chat` uses this, and `generate` does not. */
  readonly sampling: RecommendedSampling;
  /** False for a model that predicts no tokens, such as an encoder. Default: true. */
  readonly generates?: boolean;
  /** How it embeds or reranks. A language model has this only if its files say. */
  readonly retrieval?: RetrievalInfo;
  /** A hash of the weights, their quantisation and the tokenizer. */
  readonly fingerprint: string;
  /** The fingerprints that earlier releases gave the same model. Sessions that were saved with one still open. */
  readonly formerFingerprints?: readonly string[];
  /** The number of weights. */
  readonly parameters: number;
  /** The size of the weights, after any quantisation. */
  readonly weightBytes: number;
  /** The least `weightBudget` that it loads with: the dense weights, and one layer's experts. Default: `weightBytes`. */
  readonly leastWeightBytes?: number;
  /** The bytes of weights that a step of one row reads, which bounds its speed. */
  readonly stepBytes: number;
  /** Present if the model was loaded with a `draftHead`. */
  readonly draftHead?: DraftHeadInfo;
}

/** A prediction head that was trained apart from its model. */
export interface DraftHeadInfo {
  /** Its architecture. */
  readonly kind: 'eagle3' | 'dflash';
  /**
   * Present if it drafts a block in one step. The rows of a fork on it are the next token and then mask tokens, at most
   * `size` in all. Each sees all the others, and a mask's logits are for the token in its own place.
   */
  readonly block?: { readonly size: number; readonly maskToken: Token };
}

/** Each setting is there only if the model's files give it. They are options of `createSampler`, and mean the same. */
export interface RecommendedSampling {
  /** 0 if the files turn sampling off. */
  readonly temperature?: number;
  /** How many of the best tokens to keep. */
  readonly topK?: number;
  /** The share of the probability to keep. */
  readonly topP?: number;
  /** The least probability to keep, as a share of the best token's. */
  readonly minP?: number;
  /** The share of the probability to keep, in the most typical tokens. */
  readonly typicalP?: number;
  /** The penalty on tokens that have appeared, in the prompt too. */
  readonly repeatPenalty?: number;
  /** How many of the last tokens that penalty sees. */
  readonly penaltyLastN?: number;
}

/** Throws unless a model predicts tokens. */
export function checkGenerates({ generates, retrieval }: ModelInfo): void {
  if (generates !== false) return;
  const [kind, call] = retrieval?.scores ? ['a cross-encoder', 'rerank'] : ['an embedding model', 'embed'];
  const problem = `This is ${kind}, which cannot generate or step`;
  throw new TokenstepError('UNSUPPORTED_MODEL', `${problem}: call ${call}, or load a language model.`);
}
