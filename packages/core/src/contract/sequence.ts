import type { BatchReport } from './counters';
import type { ReductionOptions, Reductions } from './reductions';
import type { Draw } from './sampler';
import type { CacheLoad, CacheSource } from './saved-cache';
import type { SequenceOptions } from './scheduling';
import type { Token } from './token';

/**
 * A list of tokens that a model can continue. The logits of a row depend on the weights and on the tokens up to that
 * row, bit for bit, and on nothing else.
 *
 * @example
 * ```ts
 * import { greedyToken, type Model } from '@tokenstep/core';
 *
 * async function nextToken(model: Model, text: string): Promise<number> {
 *   using sequence = model.createSequence();
 *   await sequence.step(model.tokenizer.encode(text));
 *   sequence.commit();
 *   return greedyToken(sequence.logits());
 * }
 * ```
 */
export interface Sequence extends Disposable {
  /** The committed tokens. The array is live: copy it to keep it, and never change it. */
  readonly tokens: readonly Token[];
  /** How many rows of the last step were found in the prefix cache, and so were not evaluated. */
  readonly reusedRows: number;
  /**
   * Evaluates one row for each of `tokens`, after the committed ones, and commits nothing. Steps of different
   * sequences that wait at the same time run as one batch. One that fails or is aborted leaves the sequence as it was.
   */
  step(tokens: ArrayLike<Token>, options?: StepOptions): Promise<void>;
  /**
   * The logits after a row of the last step, in an array that the caller owns. They stay readable until the next
   * successful step or `rewind`.
   *
   * @param row - Default: the step's last row.
   * @param into - An array of `vocabSize` elements to fill and return, in place of a new one.
   */
  logits(row?: number, into?: Float32Array): Float32Array;
  /** The reductions that the last step was asked for, after one of its rows (default: the last). */
  reductions(row?: number): Reductions;
  /**
   * A hidden state that the last step was asked for, in an array that the caller owns. Layer 0 is the embeddings, and
   * layer n the residual stream after n layers, before any final norm.
   *
   * @param row - Default: the step's last row.
   */
  hidden(layer: number, row?: number): Float32Array;
  /** Keeps the first `count` rows of the last step (default: all; 0 discards). May be called again with a larger count. */
  commit(count?: number): void;
  /** Drops committed tokens down to `length`, and forgets the last step. */
  rewind(length: number): void;
  /**
   * An independent sequence with the same committed tokens, which shares their cache. What was computed for the last
   * committed row is its row 0.
   *
   * @param options - Makes the fork a new request, which is admitted afresh. Options left out are the parent's.
   */
  fork(options?: SequenceOptions): Sequence;
  /**
   * A greedy chunk, where the backend has the capability: a step whose first row is `token`, and whose every further
   * row is the arg-max of the row before, all in one call to the backend. Every row has reductions, and none logits.
   * It ends after `count` rows, or after a row whose arg-max is a stop token.
   *
   * @returns The arg-max of each row.
   */
  readonly stepGreedy?: (token: Token, count: number, options?: GreedyOptions) => Promise<Token[]>;
  /**
   * A chunk of the backend's choosing, where returning to JavaScript after every token would slow it down. It is like
   * `stepGreedy`, but each further row is the backend's guess at a draw, and it may end after any row: the backend
   * keeps it short, and ends it for another step that is waiting. Verify the guesses as you would a draft.
   *
   * @returns The tokens of the rows after the first.
   */
  readonly stepAhead?: (token: Token, count: number, options?: AheadOptions) => Promise<Token[]>;
  /**
   * A fork whose further rows come from the multi-token prediction head, where the model was loaded with one. Its
   * logits are the head's cheap guess at the model's, and depend only on its tokens and on the length at which it was
   * made. It takes one batch for each row, or one for a whole block of `info.draftHead.block`, and changes nothing in
   * this sequence.
   */
  readonly forkHead?: () => Sequence;
  /**
   * The bytes of its cache up to the last full page, where the backend can copy it. They are of the tokens that are
   * committed when the first bytes are asked for. Read them to the end or break out, since they hold memory until then.
   */
  readonly saveCache?: () => AsyncIterable<Uint8Array>;
  /**
   * If `source` is what `saveCache` gave for some start of `tokens`, that start replaces the committed tokens without
   * being evaluated, and there is no last step. Any other source is ignored, and changes nothing.
   */
  readonly loadCache?: (source: CacheSource, tokens: ArrayLike<Token>) => Promise<CacheLoad>;
  /** Gives the cache back. A step in progress rejects with `DISPOSED`. */
  dispose(): void;
}

/** What a step computes. */
export interface StepOptions {
  /** The rows that get logits. Default: `'last'`. */
  logits?: 'last' | 'all' | 'none';
  /** Asks for reductions, computed where the logits are. With `logits: 'none'`, no vocabulary row is copied. */
  reductions?: ReductionOptions & {
    /** The rows that get reductions. Default: `'last'`. */
    rows?: 'last' | 'all';
  };
  /** Asks for hidden states. */
  hidden?: {
    /** Which ones, from 0 to `info.layers`. */
    layers: readonly number[];
    /** The rows that get them. Default: `'last'`. */
    rows?: 'last' | 'all';
  };
  /** Stops the step within one batch. It then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Called after each batch that had some of its rows. What it throws is ignored. */
  onBatch?: (report: BatchReport) => void;
}

/** What a greedy chunk computes. */
export interface GreedyOptions {
  /** The tokens that end it. Default: none. */
  stopTokens?: readonly Token[];
  /** The reductions of each row, beyond its arg-max. */
  reductions?: ReductionOptions;
  /** Stops the chunk, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Called after each batch that had some of its rows. What it throws is ignored. */
  onBatch?: (report: BatchReport) => void;
}

/** What `stepAhead` computes. */
export interface AheadOptions extends GreedyOptions {
  /** The choice to guess. Default: the arg-max. */
  draw?: Draw;
}
