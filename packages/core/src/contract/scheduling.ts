/** How a model shares itself among sequences. None of these changes a logit. */
export interface SchedulerOptions {
  /** The most rows in one batch. Default and maximum: the backend's. */
  batchRows?: number;
  /** A sequence's first step is refused with `BUSY` while this many steps are waiting or running. Default: 1024. */
  maxQueue?: number;
  /**
   * The most memory for the KV cache. Beyond it, idle prefixes are evicted, and then sequences are preempted and
   * recomputed later. If it is less than one whole context needs, `info.contextLength` is lowered. Default: the models
   * of a backend share three quarters of the free memory, and `info.contextLength` stays as it is.
   */
  cacheBytes?: number;
  /** The most memory for prefixes that no sequence holds, kept in case they come again. Default: 256 MiB. */
  idleCacheBytes?: number;
  /**
   * The most memory for the recurrent states that sequences go on from. Beyond it, sequences are preempted and
   * recomputed later. A sequence that is alone runs whatever it needs. Default: only the backend's budget.
   */
  liveStateBytes?: number;
  /**
   * The most memory for checkpoints of recurrent states and of sliding windows, which `rewind` and prefix reuse go back
   * to. Default: 512 MiB, or four whole windows if that is more.
   */
  checkpointBytes?: number;
  /** The time in milliseconds, for the counters and for sizing batches. Default: `performance.now`. */
  clock?: () => number;
}

/** How a sequence is scheduled. */
export interface SequenceOptions {
  /** A higher priority goes first, and is preempted last. Default: 0. */
  priority?: number;
  /** Prefixes are shared only among sequences with the same key, such as those of one tenant. Default: `''`. */
  cacheKey?: string;
  /** False keeps the sequence out of the prefix cache: it takes nothing from it and leaves nothing. Default: true. */
  sharePrefix?: boolean;
}

/** A reading of a model's cache. */
export interface CacheUsage {
  /** Pages that sequences hold, in all cache groups. One that they share counts once. */
  readonly pages: number;
  /** Their size. */
  readonly bytes: number;
  /** Pages that are kept only in case they are wanted again: cached prefixes, and checkpoints of sliding windows. */
  readonly idlePages: number;
  /** Their size. */
  readonly idleBytes: number;
  /** Recurrent states that sequences go on from. */
  readonly states: number;
  /** Recurrent states that are kept to go back to. */
  readonly checkpoints: number;
  /** The size of the states and the checkpoints. */
  readonly stateBytes: number;
  /** How many times a sequence has lost its cache to another, since the load. */
  readonly preemptions: number;
}

/** A reading of how much more a model can take. */
export interface Capacity {
  /** Steps that are waiting or running. */
  readonly queued: number;
  /** How many new sequences would be admitted. */
  readonly freeSlots: number;
  /** How many more tokens the cache can hold before a sequence is preempted. */
  readonly freeTokens: number;
  /** The share of the cache's memory that sequences hold, from 0 to 1. */
  readonly cacheUtilization: number;
}
