import type { ModelInfo } from '../contract/model';
import type { Capacity, SchedulerOptions } from '../contract/scheduling';
import { BatchPlanner } from './batch-planner';
import { asSharedBudget, SharedBudget, type CacheBudget } from './cache/budget';
import { ModelCache } from './cache/model-cache';
import type { SequenceCache } from './cache/sequence-cache';
import type { Engine, EngineVariant } from './engine';
import { Meter } from './meter';
import { Pace } from './pace';
import { Rank } from './rank';
import { Scheduler } from './scheduler';
import { schedulerLimits } from './settings';

/** What a loaded model shares with its variants: the engine, the cache and the queue. */
export class Runtime {
  readonly meter: Meter;
  readonly cache: ModelCache;
  readonly budget: SharedBudget;
  readonly scheduler: Scheduler;
  /** Frees the cache of a sequence that is collected without `dispose`. */
  readonly droppedSequences = new FinalizationRegistry<SequenceCache>((cache) => cache.truncate(0));
  private readonly droppedVariants = new FinalizationRegistry<EngineVariant>(
    (variant) => void this.disposeVariant(variant).catch(() => undefined),
  );
  private disposal?: Promise<void>;

  constructor(
    readonly engine: Engine,
    { weightBytes, stepBytes }: Pick<ModelInfo, 'weightBytes' | 'stepBytes'>,
    options: SchedulerOptions,
    sharedBudget?: CacheBudget,
  ) {
    const limits = schedulerLimits(engine, options);
    const meter = new Meter(limits.clock);
    this.meter = meter;
    this.cache = new ModelCache(engine, limits, () => meter.countPreemption());
    this.budget = options.cacheBytes === undefined && sharedBudget ? asSharedBudget(sharedBudget) : new SharedBudget();
    this.budget.join(this.cache, engine.residentBytes ?? weightBytes);
    const planner = new BatchPlanner(
      this.cache,
      this.budget,
      new Pace(doublingDepth(this.cache, stepBytes)),
      engine.entries,
    );
    this.scheduler = new Scheduler(engine, planner, meter, limits.maxQueue);
  }

  get isDisposed(): boolean {
    return this.disposal !== undefined;
  }

  /** The rank of a sequence that arrives now. */
  newRank(priority: number): Rank {
    return new Rank(priority, this.budget.sequences++);
  }

  readonly recycle = (logits: Float32Array): void => {
    if (!this.isDisposed) this.engine.recycle?.(logits);
  };

  capacity(): Capacity {
    const { cache, scheduler } = this;
    const freeBytes = Math.min(cache.limits.cacheBytes - cache.heldBytes('cacheBytes'), this.budget.freeBytes);
    const freePages = cache.pageBytes > 0 ? Math.max(0, Math.floor(freeBytes / cache.pageBytes)) : Infinity;
    const heldBytes = cache.heldBytes();
    return {
      queued: scheduler.queued,
      freeSlots: scheduler.freeSlots,
      freeTokens: freePages * cache.pageTokens,
      cacheUtilization: heldBytes > 0 ? heldBytes / (heldBytes + Math.max(0, freeBytes)) : 0,
    };
  }

  /** Disposes of a variant once `owner`, which all of its sequences refer to, has been collected. */
  freeWhenDropped(owner: object, variant: EngineVariant): void {
    this.droppedVariants.register(owner, variant, variant);
  }

  async disposeVariant(variant: EngineVariant): Promise<void> {
    this.droppedVariants.unregister(variant);
    await this.scheduler.settled((job) => job.cache.variant === variant.id);
    if (this.isDisposed) return this.disposal;
    for (const sequence of this.cache.sequences) if (sequence.variant === variant.id) sequence.truncate(0);
    await variant.dispose();
  }

  /** The steps that it waits for still free and reuse numbers, so the cache stays open until they end. */
  dispose(): Promise<void> {
    this.disposal ??= this.scheduler.idle().then(() => {
      this.cache.close();
      this.budget.leave(this.cache);
      return this.engine.dispose();
    });
    return this.disposal;
  }
}

/** A byte of the KV cache serves several heads and is multiplied as a float, so it costs about four bytes of weights. */
function doublingDepth({ pageTokens, pageBytes }: ModelCache, stepBytes: number): number {
  return stepBytes > 0 ? Math.max(256, (stepBytes * pageTokens) / (4 * pageBytes)) : Infinity;
}
