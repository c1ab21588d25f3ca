import type { Model, ModelInfo } from '../contract/model';
import type { SchedulerOptions } from '../contract/scheduling';
import type { Tokenizer } from '../contract/tokenizer';
import { TokenstepError } from '../errors';
import { BatchPlanner } from './batch-planner';
import { asSharedBudget, SharedBudget, type CacheBudget } from './cache/budget';
import { ModelCache } from './cache/model-cache';
import { SequenceCache } from './cache/sequence-cache';
import type { Engine } from './engine';
import { Meter } from './meter';
import { Pace } from './pace';
import { PagedSequence, partitionOf, type SequenceHost } from './paged-sequence';
import { Rank } from './rank';
import { Scheduler } from './scheduler';
import { schedulerLimits, sequenceOptions } from './settings';

/**
 * For authors of backends: a model that keeps the whole contract, on top of an engine that only computes.
 *
 * @param sharedBudget - Bounds its cache, unless `options.cacheBytes` does.
 */
export function createModel(
  engine: Engine,
  facts: Omit<ModelInfo, 'sampling'> & Partial<Pick<ModelInfo, 'sampling'>>,
  tokenizer: Tokenizer,
  options: SchedulerOptions = {},
  sharedBudget?: CacheBudget,
): Model {
  const limits = schedulerLimits(engine, options);
  const meter = new Meter(limits.clock);
  const cache = new ModelCache(engine, limits, () => meter.countPreemption());
  // Any one sequence must fit in the cache by itself, or it could never run.
  const contextLength = Math.min(facts.contextLength, cache.longestSequence);
  const info = Object.freeze({ sampling: {}, ...facts, contextLength });
  const budget = options.cacheBytes === undefined && sharedBudget ? asSharedBudget(sharedBudget) : new SharedBudget();
  budget.join(cache, info.weightBytes);
  const planner = new BatchPlanner(cache, budget, new Pace(doublingDepth(cache, info)));
  const scheduler = new Scheduler(engine, planner, meter, limits.maxQueue);

  let disposal: Promise<void> | undefined;
  const host: SequenceHost = {
    info,
    scheduler,
    entries: engine.entries ?? {},
    canRepeat: engine.canRepeat === true && !engine.states,
    dropped: new FinalizationRegistry((dropped) => dropped.truncate(0)),
    newRank: (priority) => new Rank(priority, budget.sequences++),
    recycle: (logits) => (disposal ? undefined : engine.recycle?.(logits)),
    checkLive() {
      if (disposal) throw new TokenstepError('DISPOSED', 'The model was disposed: load it again.');
    },
  };
  // The steps that a disposal waits for still free and reuse numbers, so the cache stays open until they end.
  const dispose = (): Promise<void> =>
    (disposal ??= scheduler.idle().then(() => {
      cache.close();
      budget.leave(cache);
      return engine.dispose();
    }));

  function freeTokens(): number {
    if (cache.pageBytes === 0) return Infinity;
    const freeBytes = Math.min(limits.cacheBytes - cache.heldBytes('cacheBytes'), budget.freeBytes);
    return Math.max(0, Math.floor(freeBytes / cache.pageBytes)) * cache.pageTokens;
  }

  return {
    info,
    tokenizer,
    createSequence(given) {
      host.checkLive();
      const settings = sequenceOptions(given);
      const empty = SequenceCache.open(cache, host.newRank(settings.priority), partitionOf(settings));
      return new PagedSequence(host, empty, settings);
    },
    cacheUsage: () => cache.usage,
    capacity: () => ({ queued: scheduler.queued, freeSlots: scheduler.freeSlots, freeTokens: freeTokens() }),
    counters: () => meter.snapshot(cache.usage.pages),
    resetCounters: () => meter.reset(),
    profileOperations(enabled) {
      meter.timesOperations = enabled;
    },
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}

/** A byte of the KV cache serves several heads and is multiplied as a float, so it costs about four bytes of weights. */
function doublingDepth({ pageTokens, pageBytes }: ModelCache, { stepBytes }: ModelInfo): number {
  return stepBytes > 0 ? Math.max(256, (stepBytes * pageTokens) / (4 * pageBytes)) : Infinity;
}
