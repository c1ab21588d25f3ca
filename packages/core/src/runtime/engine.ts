import type { Counters } from '../contract/counters';
import type { Token } from '../contract/token';
import type { RowScan, ScanRequest } from '../numerics/reduce';

/**
 * The part of a backend that computes. {@link createModel} adds the sequences, the batching and the accounting of
 * pages, so an engine knows nothing but rows and page numbers.
 */
export interface Engine {
  /** The tokens whose attention state one page holds. */
  readonly pageTokens: number;
  /** The size of one page. 0 says that the model has no attention, and a chunk's pages are then to be ignored. */
  readonly pageBytes: number;
  /** The most rows in one batch. */
  readonly batchRows: number;
  /** Set for a model with recurrent state. Its chunks have a `state`, and `runGreedy` is not used. */
  readonly states?: EngineStates;
  /**
   * Evaluates a batch, and gives for each chunk one result for each of its `outputs`. It allocates a page when it
   * first sees its number. It is not called again until it has settled.
   */
  run(batch: readonly Chunk[], meter?: EngineMeter): Promise<RowResult[][]>;
  /**
   * Optional: runs a batch of one-row chunks up to `steps` times, each row's arg-max being its chunk's next token, and
   * gives for each chunk one result for each time. All end once any chooses one of `stopTokens`. The chunks have pages
   * for every step.
   */
  runGreedy?(
    batch: readonly Chunk[],
    steps: number,
    stopTokens: readonly Token[],
    meter?: EngineMeter,
  ): Promise<RowResult[][]>;
  /** Optional: asks that the `run` in flight reject as soon as it can, so that a more urgent step need not wait for it. */
  interrupt?(): void;
  /** Says that nothing holds these pages. It takes effect after the batch in flight, and before the next. */
  freePages(pages: readonly number[]): void;
  /** Optional: takes back a row's array of logits that nothing reads any more, to fill it again in a later batch. */
  recycle?(logits: Float32Array): void;
  /** Frees everything. No batch is in flight, and no call follows. */
  dispose(): Promise<void>;
}

/** What an engine says of its recurrent states. It allocates one when its number is first a chunk's `to`. */
export interface EngineStates {
  /** The size of one state. */
  readonly bytes: number;
  /** The most rows in a state's journal. */
  readonly journalRows: number;
  /** Whether it has a multi-token prediction head, and so takes chunks with `isHead`. */
  readonly hasHead: boolean;
  /** Says that nothing holds these states. It takes effect after the batch in flight, and before the next. */
  free(states: readonly number[]): void;
}

/** Where an engine may report what only it can count. */
export interface EngineMeter {
  /** Whether the time of each operation is wanted. */
  readonly timesOperations: boolean;
  /** Adds a batch's work to the model's counters. */
  record(work: DeviceWork): void;
}

/** The work of one batch. */
export type DeviceWork = Pick<Counters, 'hostSyncs' | 'toDevice' | 'fromDevice' | 'operations'>;

/** Consecutive rows of one sequence: a whole step, or a part of a long one. */
export interface Chunk {
  /** One token for each row. */
  readonly tokens: readonly Token[];
  /** The position of the first row. The pages hold every earlier position. */
  readonly position: number;
  /** The pages from position 0 to the last row. Those that the rows fall in belong to this chunk alone. */
  readonly pages: readonly number[];
  /** A page to copy into the one that the first row falls in. No chunk of the batch writes it. */
  readonly copyFrom?: number;
  /** What to compute for each of the last `outputs.length` rows. */
  readonly outputs: readonly RowRequest[];
  /** Its recurrent states, if the model has any. */
  readonly state?: ChunkState;
  /** Whether it is one row of the prediction head, and not of the model. A batch's chunks are alike in this. */
  readonly isHead?: boolean;
}

/**
 * The state that a chunk reads, and the one that it writes. No state is ever changed, so a failure spoils nothing, and
 * any number of sequences can share one.
 */
export interface ChunkState {
  /** The state to start from. There is none at position 0. */
  readonly from?: number;
  /** How many rows of its journal come before the chunk's own. */
  readonly replay: number;
  /** The state to write. */
  readonly to: number;
  /**
   * Whether `to` gets the recurrences as they are before the chunk's rows, with a journal of those rows' inputs, so
   * that it can stand for any of them. If not, it gets them as they are after the last.
   */
  readonly journal: boolean;
}

/** What is wanted of one row. */
export interface RowRequest {
  /** Whether its logits are wanted. */
  readonly logits: boolean;
  /** The scan that its reductions need, if any. */
  readonly scan?: ScanRequest;
}

/** What was computed for one row. */
export interface RowResult {
  /** Its logits, in an array that the engine does not use again unless it is given to `recycle`. */
  readonly logits?: Float32Array;
  /** Its scan. */
  readonly scan?: RowScan;
}

export function rowsOf(chunks: readonly Chunk[]): number {
  return chunks.reduce((rows, { tokens }) => rows + tokens.length, 0);
}
