import { invalidArgument } from '../../errors';
import type { ModelCache } from './model-cache';

/** A reading of the memory in which a backend keeps its caches. */
export interface MemoryReading {
  /** What can still be allocated. */
  readonly freeBytes: number;
  /** All that there is, used or not. */
  readonly totalBytes: number;
}

/**
 * For authors of backends: the memory that the KV caches and recurrent states of several models share. Give the same one
 * to {@link createModel} for each.
 */
export interface CacheBudget {
  /** Reads the memory again. Call it once a model's weights are loaded. It is also called as the caches grow. */
  refresh(): Promise<void>;
}

/** Makes a {@link CacheBudget} of three quarters of the memory that is free, or that the caches already take. */
export function createCacheBudget(readMemory: () => MemoryReading | Promise<MemoryReading>): CacheBudget {
  return new SharedBudget(readMemory);
}

export function asSharedBudget(budget: CacheBudget): SharedBudget {
  if (budget instanceof SharedBudget) return budget;
  throw invalidArgument('sharedBudget', 'made by createCacheBudget', budget);
}

/** The rest is left for the heap, a batch's buffers and other processes. */
const SHARE_OF_ROOM = 0.75;
/** After an allocation fails, the caches keep to this share of what they held. */
const SHARE_AFTER_FAILURE = 0.8;
/** The memory is read again after this many batches, or when the caches have grown by `REFRESH_GROWTH` bytes. */
const REFRESH_BATCHES = 256;
const REFRESH_GROWTH = 16 << 20;

/** What a {@link CacheBudget} really is. Sequences of all its models are ranked by its counters. */
export class SharedBudget implements CacheBudget {
  /** How many batches its models have planned, and how many sequences they have made. */
  batches = 0;
  sequences = 0;
  private measuredBytes = Infinity;
  private totalBytes = Infinity;
  private lastReading = { batches: 0, usedBytes: 0 };
  private afterFailure = { bytes: Infinity, untilBatch: 0 };
  /** Weak, so that a model that is dropped without `dispose` is still collected. */
  private members: { readonly cache: WeakRef<ModelCache>; readonly weightBytes: number }[] = [];

  constructor(private readonly readMemory?: () => MemoryReading | Promise<MemoryReading>) {}

  get caches(): ModelCache[] {
    return this.members.flatMap(({ cache }) => cache.deref() ?? []);
  }

  /** What sequences may still take. It counts as free what is only kept in case it is wanted again. */
  get freeBytes(): number {
    const hasFailed = this.batches < this.afterFailure.untilBatch;
    return Math.min(this.measuredBytes, hasFailed ? this.afterFailure.bytes : Infinity) - this.heldBytes;
  }

  /** What one sequence could have if nothing else used any memory but the weights. */
  get mostBytes(): number {
    return this.members.reduce(
      (left, { cache, weightBytes }) => left - (cache.deref() ? weightBytes : 0),
      this.totalBytes,
    );
  }

  join(cache: ModelCache, weightBytes: number): void {
    this.members.push({ cache: new WeakRef(cache), weightBytes });
  }

  leave(cache: ModelCache): void {
    this.members = this.members.filter((member) => (member.cache.deref() ?? cache) !== cache);
  }

  async refresh(): Promise<void> {
    const { usedBytes } = this;
    this.lastReading = { batches: this.batches, usedBytes };
    if (!this.readMemory) return;
    const { freeBytes, totalBytes } = await this.readMemory();
    this.measuredBytes = SHARE_OF_ROOM * (Math.max(0, freeBytes) + usedBytes);
    this.totalBytes = totalBytes;
  }

  /** Called before a batch is planned, when all that the last one reserved has been allocated. */
  beginBatch(): void {
    const isOld = ++this.batches - this.lastReading.batches >= REFRESH_BATCHES;
    const hasGrown = this.usedBytes - this.lastReading.usedBytes >= REFRESH_GROWTH;
    // If the device cannot be read, the last reading stands, and the batch reports the failure.
    if (isOld || hasGrown) this.refresh().catch(() => undefined);
  }

  /** Evicts idle prefixes and checkpoints, of any model, until all that is left fits. */
  evictToFit(): void {
    let excess = this.usedBytes - this.heldBytes - this.freeBytes;
    for (const cache of this.caches) if (excess > 0) excess -= cache.evict(excess);
  }

  /** For a while, keeps the caches below what they hold now. */
  shrinkAfterFailure(): void {
    this.afterFailure = { bytes: SHARE_AFTER_FAILURE * this.heldBytes, untilBatch: this.batches + REFRESH_BATCHES };
    this.evictToFit();
  }

  private get heldBytes(): number {
    return this.caches.reduce((bytes, cache) => bytes + cache.heldBytes(), 0);
  }

  private get usedBytes(): number {
    return this.caches.reduce((bytes, cache) => bytes + cache.heldBytes() + cache.idleBytes, 0);
  }
}
