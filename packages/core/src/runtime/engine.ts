import type { Counters } from '../contract/counters';
import type { Draw } from '../contract/sampler';
import type { Token } from '../contract/token';
import type { RowScan, ScanRequest } from '../numerics/reduce';
import type { Adaptation } from './adaptation';

/** The entry that is the model itself. */
export const MAIN_ENTRY = 'main';
/** The entry that takes the input `hidden` through the final norm and the output matrix, and uses no cache. */
export const LENS_ENTRY = 'lens';

/** The snapshot that is pooled: the last hidden state, after the final norm if there is one. */
export const FINAL_STATE = 'final state';
/** The input of an encoder that has token types. A row is all zeros, but for a one at its token's type. */
export const TOKEN_TYPES = 'token types';

/** What the snapshot of a hidden state is called. */
export function hiddenStateName(layer: number): string {
  return `hidden ${layer}`;
}

/**
 * The part of a backend that computes. {@link createModel} adds the sequences, the batching and the accounting of the
 * cache, so an engine knows nothing but rows and the numbers of pages and states.
 *
 * An engine has a cache group for each rule by which its layers keep things. Its own `pageBytes` and `freePages` are
 * those of the `full` group, whose layers attend to every position. `windows` and `states` are the others.
 */
export interface Engine extends PagedGroup {
  /** The tokens whose keys and values one page holds, in every group. */
  readonly pageTokens: number;
  /** The most rows in one batch, unless that is a single bidirectional chunk. */
  readonly batchRows: number;
  /** The groups of sliding layers, one for each size of window. Its chunks have as many `windows`. Default: none. */
  readonly windows?: readonly EngineWindow[];
  /** Set for a model with recurrent state. Its chunks have a `state`. */
  readonly states?: EngineStates;
  /** The entries that it can run, by name, if there are more than `main`. `mtp` is a prediction head, and `lens` serves `unembed`. */
  readonly entries?: Readonly<Partial<Record<string, EngineEntry>>>;
  /** The memory that its weights take, if that is less than `info.weightBytes`. */
  readonly residentBytes?: number;
  /** Whether `run` takes a `repeat`, which gives its sequences `stepGreedy`. Default: false. */
  readonly canRepeat?: boolean;
  /**
   * For an engine that can repeat, and gains much by it: the most steps that it should take unasked. Above 1, this gives
   * its sequences `stepAhead`, and it should heed the `draw` of a chunk.
   */
  readonly stepsAhead?: number;
  /**
   * For an engine that is a pipeline: how many batches of decodes it should have at once, each of other sequences. They
   * may settle in any order, and a free may take effect at once. It is read anew for each batch. Default: 1.
   */
  readonly batchesInFlight?: number;
  /**
   * For an engine that can lose its caches, and so has no `cacheLayout`: how often it has. When this changes, all pages
   * and states are freed and computed again, and so is any batch that failed meanwhile.
   */
  readonly cacheLosses?: number;
  /** While this is true it gets no batch, and steps wait in the queue, where they can be aborted. Default: false. */
  readonly isRecovering?: boolean;
  /**
   * Set it if every group has `blocks`, and its sequences can then save and load their caches. It must differ between
   * any two engines that would not read the same meaning in the same bytes, as those of two releases may not.
   */
  readonly cacheLayout?: string;
  /**
   * Evaluates a batch, and gives for each chunk one result for each of its `outputs`, in each of its steps. It allocates
   * a page when it first sees its number. It is not called again until it has settled, unless `batchesInFlight` says so.
   */
  run(batch: readonly Chunk[], meter?: EngineMeter, repeat?: Repeat): Promise<RowResult[][]>;
  /** Optional: loads a variant, whose chunks may then be in any batch. It may be called while a batch is in flight. */
  adapt?(adaptation: Adaptation, signal?: AbortSignal): Promise<EngineVariant>;
  /**
   * Optional: asks that the `run` in flight reject as soon as it can, so that a more urgent step need not wait for it. A
   * batch that repeats should rather resolve with the steps that it has taken.
   */
  interrupt?(): void;
  /** Optional: takes back a row's array of logits that nothing reads any more, to fill it again in a later batch. */
  recycle?(logits: Float32Array): void;
  /** Frees everything. No batch is in flight, and no call follows. */
  dispose(): Promise<void>;
}

/** A cache group that lives in pages. Each group numbers its own. */
export interface PagedGroup {
  /** The size of one page. 0 says that the group has no layers, and a chunk then lists no pages for it. */
  readonly pageBytes: number;
  /** Says that nothing holds these pages. It takes effect after the batch in flight, and before the next. */
  freePages(pages: readonly number[]): void;
  /** Optional: copies its pages. */
  readonly blocks?: EngineBlocks;
}

/** Copies whole pages or states. A call may come during a batch, and takes effect after that and after earlier frees. */
export interface EngineBlocks {
  /** The bytes of a full page, or of a state. A state's journal must hold nothing beyond `journalRows`. */
  read(id: number, journalRows?: number): Promise<Uint8Array>;
  /** Allocates a page or a state, and fills it with what `read` once gave. It must copy `bytes` before it returns. */
  write(id: number, bytes: Uint8Array): Promise<void>;
}

/** The cache group of the layers that attend to a sliding window. */
export interface EngineWindow extends PagedGroup {
  /** How many positions a row sees, its own included. */
  readonly window: number;
}

/** One way to run a model. */
export interface EngineEntry {
  /** The most rows in one of its chunks. Default: a whole batch. */
  readonly maxRows?: number;
  /** How many `earlierTokens` its chunks have. Default: none. */
  readonly lookBack?: number;
  /** Has a key for each name that a row's `buffers` may have. Hidden states are named by {@link hiddenStateName}. */
  readonly snapshots?: object;
  /** The width of each input that its chunks must have. Default: none. */
  readonly inputs?: Readonly<Partial<Record<string, number>>>;
  /** Whether its rows see later rows. A chunk is then a whole text, and one longer than `batchRows` is a batch alone. */
  readonly isBidirectional?: boolean;
}

/** The changes to the weights that make a variant. */
export interface EngineVariant {
  /** What its chunks have as their `variant`. */
  readonly id: number;
  /** A hash of the changes and of the model's own fingerprint. */
  readonly fingerprint: string;
  /** The memory that it takes. */
  readonly bytes: number;
  /** Frees it. No batch has or will have a chunk of it. */
  dispose(): Promise<void>;
}

/**
 * Makes a batch run again, each row's choice being its chunk's next token. Every chunk is one scanned row, and has
 * pages for all of the steps.
 */
export interface Repeat {
  /** The most times to run. */
  readonly steps: number;
  /** Every chunk ends once any of them chooses one of these. */
  readonly stopTokens: readonly Token[];
}

/** What an engine says of its recurrent states. It allocates one when its number is first a chunk's `to`. */
export interface EngineStates {
  /** The size of one state. */
  readonly bytes: number;
  /** The most rows in a state's journal. */
  readonly journalRows: number;
  /** Says that nothing holds these states. It takes effect after the batch in flight, and before the next. */
  free(states: readonly number[]): void;
  /** Optional: copies its states. */
  readonly blocks?: EngineBlocks;
}

/** Where an engine may report what only it can count. */
export interface EngineMeter {
  /** Whether the time of each operation is wanted. */
  readonly timesOperations: boolean;
  /** Adds a batch's work to the model's counters. */
  record(work: DeviceWork): void;
}

/** The work of one batch. */
export type DeviceWork = Pick<Counters, 'hostSyncs' | 'toDevice' | 'fromDevice' | 'operations'> &
  Partial<Pick<Counters, 'weightReads'>>;

/** Consecutive rows of one sequence: a whole step, or a part of a long one. Its own pages are the `full` group's. */
export interface Chunk extends PageList {
  /** The entry to run, which is the same for all the chunks of a batch. */
  readonly entry: string;
  /** The variant that its rows belong to, if they are not the loaded model's. */
  readonly variant?: number;
  /** One token for each row. */
  readonly tokens: readonly Token[];
  /** For an entry with a `lookBack`: that many of the tokens before the first row, or all that there are. */
  readonly earlierTokens?: readonly Token[];
  /** For each input that the entry has, by name: a row of floats for each row, end to end. */
  readonly inputs?: Readonly<Record<string, Float32Array>>;
  /** The position of the first row. The caches hold all that it sees of earlier positions. */
  readonly position: number;
  /** Its pages in each of the engine's `windows`. */
  readonly windows: readonly WindowPages[];
  /** Its recurrent states, if the model has any. */
  readonly state?: ChunkState;
  /** What to compute for each of the last `outputs.length` rows. */
  readonly outputs: readonly RowRequest[];
  /** In a batch that repeats: how to choose among the tokens of its scan. Default: the first. */
  readonly draw?: ChunkDraw;
}

/** How many of the last tokens go into the noise of a draw, so that a trimmed history does not repeat what came before. */
export const NOISE_TOKENS = 64;

/** A draw, with what its noise depends on besides the position. */
export interface ChunkDraw extends Required<Draw> {
  /** The last {@link NOISE_TOKENS} tokens, or all that there are. The chunk's own is the last. */
  readonly history: readonly Token[];
}

/** A chunk's pages in one group. */
export interface PageList {
  /** The pages up to the last row. Those that the rows fall in belong to this chunk alone. */
  readonly pages: readonly number[];
  /** A page to copy into the one that the first row falls in. No chunk of the batch writes it. */
  readonly copyFrom?: number;
}

/** A chunk's pages in a group of sliding layers. */
export interface WindowPages extends PageList {
  /** How many pages from position 0 have left the window, and so are not listed. */
  readonly firstPage: number;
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
  /** In a batch that repeats, the steps write `to` and this state in turn, and each reads what the one before wrote. */
  readonly spare?: number;
}

/** What is wanted of one row. */
export interface RowRequest {
  /** Whether its logits are wanted. */
  readonly logits: boolean;
  /** The scan that its reductions need, if any. */
  readonly scan?: ScanRequest;
  /** The further outputs that are wanted: the names of the entry's buffers or snapshots. */
  readonly buffers?: readonly string[];
}

/** What was computed for one row. */
export interface RowResult {
  /** Its logits, in an array that the engine does not use again unless it is given to `recycle`. */
  readonly logits?: Float32Array;
  /** Its scan. */
  readonly scan?: RowScan;
  /** In a batch that repeats: the token chosen after it. Default: the first of its scan. */
  readonly choice?: Token;
  /** Its further outputs, by name. */
  readonly buffers?: Readonly<Record<string, Float32Array>>;
}

export function rowsOf(chunks: readonly Chunk[]): number {
  return chunks.reduce((rows, { tokens }) => rows + tokens.length, 0);
}
