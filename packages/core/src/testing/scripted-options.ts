import type { Token } from '../contract/token';
import type { Chunk } from '../runtime/engine';

/**
 * What a scripted model says after `history`: a token to favour, a whole row of logits, or undefined for noise that
 * depends on every token of the history. It must be a pure function.
 */
export type Script = (history: readonly Token[]) => Token | ArrayLike<number> | undefined;

/** How a scripted backend behaves. */
export interface ScriptedOptions {
  /** Default: always noise. */
  script?: Script;
  /** The model's own limit. Default: 4096, or none for a recurrent model. */
  contextLength?: number;
  /** Default: 4, so that short tests cross pages. */
  pageTokens?: number;
  /** Default: 64. */
  batchRows?: number;
  /** Whether its sequences have `stepGreedy`. Default: true. */
  greedyChunks?: boolean;
  /** Above 1, its sequences also have `stepAhead`, for at most this many rows. It always guesses the arg-max. Default: 1. */
  stepsAhead?: number;
  /** Where the model keeps a history: in pages, in recurrent states of 1024 bytes, or in both. Default: `'attention'`. */
  memory?: 'attention' | 'recurrent' | 'hybrid';
  /** Gives the model a group of sliding layers too, for each of these sizes of window. Default: none. */
  windows?: readonly number[];
  /** Gives the model a prediction head that says this, to be loaded with `mtp`. The model then has recurrent states. */
  head?: Script;
  /** Awaited before each batch is evaluated. Use it to watch batches, to hold one up, or to fail one by throwing. */
  onBatch?: (batch: readonly Chunk[]) => void | Promise<void>;
}
