/** What a model has done since it was loaded, or since `resetCounters`. Times are in milliseconds. */
export interface Counters {
  /** Steps that succeeded. A greedy chunk is one. */
  readonly steps: number;
  /** Steps that failed or were aborted once queued. */
  readonly failedSteps: number;
  /** Rows evaluated, those recomputed after a preemption included. */
  readonly rows: number;
  /** Element `i` counts the batches of at most 2^i rows that the one before it does not. */
  readonly batchSizes: readonly number[];
  /** For each step, the time that it was queued and in no batch. */
  readonly wait: Durations;
  /** For each batch, failed ones too, the time that it held the engine. */
  readonly hold: Durations;
  /** The batches that were greedy chunks, and the tokens that they chose. */
  readonly chunkFlushes: Durations & { readonly tokens: number };
  /** How many times the host waited for a device. The CPU backend has no device. */
  readonly hostSyncs: number;
  /** What steps copied to a device. */
  readonly toDevice: Transfers;
  /** What steps copied from a device. */
  readonly fromDevice: Transfers;
  /** What steps needed of the weights that are past the `weightBudget`. */
  readonly weightReads: WeightReads;
  /** The pages that sequences hold now. A reset leaves it alone. */
  readonly pages: number;
  /** Steps that found some of their rows in the prefix cache. */
  readonly prefixHits: number;
  /** The rows that they found. */
  readonly prefixRows: number;
  /** How many times a sequence lost its cache to another. */
  readonly preemptions: number;
  /** The time of each operation of the plan. Empty unless `profileOperations` is on. */
  readonly operations: readonly OperationTime[];
}

/** A summary of some durations. */
export interface Durations {
  /** How many there were. */
  readonly count: number;
  /** Their sum. */
  readonly totalMs: number;
  /** The longest. */
  readonly worstMs: number;
}

/** Copies in one direction between the host and a device. */
export interface Transfers {
  /** Their size. */
  readonly bytes: number;
  /** Their time. */
  readonly ms: number;
}

/** The use of weights that stay on disk. Each matrix of an expert counts once in each batch that chooses it. */
export interface WeightReads {
  /** The matrices that were in the cache. */
  readonly hits: number;
  /** Those that had to be read. */
  readonly misses: number;
  /** Their size in their files, with that of the rows of tables, and of experts that were read ahead in vain. */
  readonly bytes: number;
  /** How long batches stood still for those reads. */
  readonly waitMs: number;
}

/** The time of one operation of a plan. Operations that a backend fuses count towards the last of them. */
export interface OperationTime {
  /** The plan's entry, such as `'main'`. */
  readonly entry: string;
  /** Its place in the entry. The reductions of the logits come after the last operation. */
  readonly index: number;
  /** What it does and what it writes, such as `'matmul logits'`. */
  readonly name: string;
  /** Its time, over all batches. */
  readonly ms: number;
}

/** One batch, as one of the steps in it saw it. */
export interface BatchReport {
  /** False if the batch failed, in which case any number of its rows may have been evaluated. */
  readonly succeeded: boolean;
  /** The position of the step's first row in it. After a preemption, this is below the committed length. */
  readonly position: number;
  /** The step's rows in it. */
  readonly rows: number;
  /** How many of those gave logits or reductions. */
  readonly outputRows: number;
  /** The rows of all of its steps. */
  readonly batchRows: number;
  /** How many steps had rows in it. */
  readonly batchSteps: number;
  /** How long the step waited for it: since it was queued, or since its batch before. */
  readonly waitMs: number;
  /** How long the batch held the engine. */
  readonly holdMs: number;
}
