import type { Token } from './token';

/** How the final states of a text's tokens become one vector: their mean, the first token's, or the last token's. */
export type Pooling = 'mean' | 'cls' | 'last';

export const POOLINGS: readonly Pooling[] = ['mean', 'cls', 'last'];

/** A text, or a pair of texts, with the special tokens that the model expects around it. */
export interface FramedText {
  /** All of its tokens. */
  readonly tokens: readonly Token[];
  /** The type of each token, by which BERT tells the two texts of a pair apart. Default: all 0. */
  readonly types?: readonly number[];
}

/** How `Model.pool` runs its texts. */
export interface PoolOptions {
  /** How a text's states become its vector. */
  pooling: Pooling;
  /** The claim of these texts to rows and memory, as a sequence has one. Default: 0. */
  priority?: number;
  /** Stops the work, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** What a model's files say of embedding and reranking. */
export interface RetrievalInfo {
  /** How it pools, if its files say. */
  readonly pooling?: Pooling;
  /** Whether its vectors are scaled to unit length. */
  readonly normalize: boolean;
  /** The texts to put in front of each kind of text, by names such as `query`. */
  readonly prompts: Readonly<Record<string, string>>;
  /** The name of the prompt that is used when none is asked for. */
  readonly defaultPrompt?: string;
  /** The most tokens in a text, special tokens included. It may be fewer than `contextLength`. */
  readonly maxTokens: number;
  /** Whether texts are put in lower case before they are tokenized. */
  readonly lowercase: boolean;
  /** Set for a cross-encoder: whether a score is its head's logit, or the sigmoid of that. */
  readonly scores?: 'logit' | 'sigmoid';
  /** Set for a model that loads in order to generate, but whose files embed in a way that is not implemented: why. */
  readonly refusal?: string;
}
