import type { Model, ModelInfo } from '../contract/model';
import type { SchedulerOptions } from '../contract/scheduling';
import type { Tokenizer } from '../contract/tokenizer';
import { TokenstepError } from '../errors';
import { BatchPlanner } from './batch-planner';
import type { Engine } from './engine';
import { Meter } from './meter';
import { PagePool } from './page-pool';
import { PageTable } from './page-table';
import { PagedSequence, type SequenceHost } from './paged-sequence';
import { Scheduler } from './scheduler';
import { schedulerLimits, sequenceOptions } from './settings';
import { StatePool } from './state-pool';

/** For authors of backends: a model that keeps the whole contract, on top of an engine that only computes. */
export function createModel(
  engine: Engine,
  facts: Omit<ModelInfo, 'sampling'> & Partial<Pick<ModelInfo, 'sampling'>>,
  tokenizer: Tokenizer,
  options: SchedulerOptions = {},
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
  const statePool = engine.states && new StatePool(engine.states.journalRows, limits, freeStates);
  const pool = new PagePool(engine.pageTokens, limits, freePages, statePool);
  const planner = new BatchPlanner(pool, limits.batchRows);
  const meter = new Meter(limits.clock);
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
      return engine.dispose();
    }));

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
      const { preemptions } = planner;
      return { pages, bytes: pages * engine.pageBytes, idlePages, states, checkpoints, stateBytes, preemptions };
    },
    capacity: () => ({
      queued: scheduler.queued,
      freeSlots: scheduler.freeSlots,
      freeTokens: pool.freePages * engine.pageTokens,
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
