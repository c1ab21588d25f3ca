import type { Model, ModelInfo } from '../contract/model';
import type { SchedulerOptions } from '../contract/scheduling';
import type { Tokenizer } from '../contract/tokenizer';
import { TokenstepError } from '../errors';
import { BatchPlanner } from './batch-planner';
import { booksOf, SharedBudget, type CacheBudget } from './cache-budget';
import type { Engine } from './engine';
import { Meter } from './meter';
import { Pace } from './pace';
import { PagePool } from './page-pool';
import { PageTable } from './page-table';
import { PagedSequence, type SequenceHost } from './paged-sequence';
import { Scheduler } from './scheduler';
import { schedulerLimits, sequenceOptions } from './settings';
import { StatePool } from './state-pool';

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
  // Any one sequence must fit in the cache by itself, or it could never run.
  const info = Object.freeze({
    sampling: {},
    ...facts,
    contextLength: Math.min(facts.contextLength, limits.pages * engine.pageTokens),
  });
  let disposal: Promise<void> | undefined;
  // The steps that a disposal waits for still free and reuse numbers, so the engine must hear of it until they end.
  let liveEngine: Engine | undefined = engine;
  const freeStates = (ids: number[]): void => liveEngine?.states?.free(ids);
  const freePages = (pages: number[]): void => liveEngine?.freePages(pages);
  const { pageTokens, pageBytes, states: engineStates } = engine;
  const statePool = engineStates && new StatePool(engineStates.bytes, engineStates.journalRows, limits, freeStates);
  const meter = new Meter(limits.clock);
  let preemptions = 0;
  const onPreempt = (): void => {
    preemptions++;
    meter.countPreemption();
  };
  const budget = options.cacheBytes === undefined && sharedBudget ? booksOf(sharedBudget) : new SharedBudget();
  const pool = new PagePool({ pageTokens, pageBytes, limits, budget, states: statePool, onFree: freePages, onPreempt });
  budget.join(pool, info.weightBytes);
  const planner = new BatchPlanner(pool, limits.batchRows, new Pace(doublingDepth(engine, info)));
  const scheduler = new Scheduler(engine, planner, meter, limits.maxQueue);
  const host: SequenceHost = {
    info,
    scheduler,
    hasGreedyChunks: engine.runGreedy !== undefined && !engine.states,
    hasHead: engine.states?.hasHead ?? false,
    dropped: new FinalizationRegistry((table) => table.truncate(0)),
    recycle: (logits) => liveEngine?.recycle?.(logits),
    checkLive() {
      if (disposal) throw new TokenstepError('DISPOSED', 'The model was disposed: load it again.');
    },
  };
  const dispose = (): Promise<void> =>
    (disposal ??= scheduler.idle().then(() => {
      liveEngine = undefined;
      budget.leave(pool);
      return engine.dispose();
    }));

  const pagesIn = (bytes: number): number =>
    engine.pageBytes > 0 ? Math.max(0, Math.floor(bytes / engine.pageBytes)) : Infinity;

  return {
    info,
    tokenizer,
    createSequence(given) {
      host.checkLive();
      const settings = sequenceOptions(given);
      return new PagedSequence(host, new PageTable(pool, settings), settings);
    },
    cacheUsage() {
      const [pages, idlePages] = disposal ? [0, 0] : [pool.heldPages, pool.idlePages];
      const [states, checkpoints] = disposal || !statePool ? [0, 0] : [statePool.pinnedStates, statePool.checkpoints];
      const stateBytes = (states + checkpoints) * (engine.states?.bytes ?? 0);
      return { pages, bytes: pages * engine.pageBytes, idlePages, states, checkpoints, stateBytes, preemptions };
    },
    capacity: () => ({
      queued: scheduler.queued,
      freeSlots: scheduler.freeSlots,
      freeTokens: Math.min(pool.freePages, pagesIn(budget.freeBytes)) * engine.pageTokens,
    }),
    counters: () => meter.snapshot(disposal ? 0 : pool.heldPages),
    resetCounters: () => meter.reset(),
    profileOperations(enabled) {
      meter.timesOperations = enabled;
    },
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}

/** A byte of the KV cache serves several heads and is multiplied as a float, so it costs about four bytes of weights. */
function doublingDepth({ pageTokens, pageBytes }: Engine, { stepBytes }: ModelInfo): number {
  return stepBytes > 0 ? Math.max(256, (stepBytes * pageTokens) / (4 * pageBytes)) : Infinity;
}
