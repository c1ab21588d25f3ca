import type { SchedulerOptions, SequenceOptions } from '../contract/scheduling';
import { checkInteger, checkNumber, invalidArgument } from '../errors';
import { checkOptionNames, type OptionNames } from '../option-names';
import type { Engine } from './engine';

/** Without attention, pages only name prefixes. So few are kept that a text without end takes no more of them. */
const NAMING_PAGES = { pages: Infinity, idlePages: 4096, tablePages: 128 };

const SCHEDULER_OPTIONS: OptionNames<SchedulerOptions> = {
  batchRows: true,
  maxQueue: true,
  cacheBytes: true,
  idleCacheBytes: true,
  liveStateBytes: true,
  checkpointBytes: true,
  clock: true,
};

export const SEQUENCE_OPTIONS: OptionNames<SequenceOptions> = { priority: true, cacheKey: true, sharePrefix: true };

export interface Limits {
  readonly batchRows: number;
  readonly maxQueue: number;
  readonly pages: number;
  readonly idlePages: number;
  /** The most pages that one sequence lists. */
  readonly tablePages: number;
  readonly liveStates: number;
  readonly checkpoints: number;
  readonly clock: () => number;
}

export function schedulerLimits(engine: Engine, options: SchedulerOptions): Limits {
  checkOptionNames('scheduler', options, SCHEDULER_OPTIONS);
  const { batchRows = engine.batchRows, maxQueue = 1024, cacheBytes = Infinity, idleCacheBytes = 256 << 20 } = options;
  checkInteger('batchRows', batchRows, 1, engine.batchRows);
  checkInteger('maxQueue', maxQueue, 1);
  if (cacheBytes !== Infinity) checkNumber('cacheBytes', cacheBytes, engine.pageBytes);
  checkNumber('idleCacheBytes', idleCacheBytes, 0);
  const { liveStateBytes = Infinity, checkpointBytes = 512 << 20, clock = (): number => performance.now() } = options;
  if (liveStateBytes !== Infinity) checkNumber('liveStateBytes', liveStateBytes, 0);
  checkNumber('checkpointBytes', checkpointBytes, 0);
  if (typeof clock !== 'function') throw invalidArgument('clock', 'a function', clock);
  const inPages = (bytes: number): number => Math.floor(bytes / engine.pageBytes);
  const paging =
    engine.pageBytes === 0
      ? NAMING_PAGES
      : { pages: inPages(cacheBytes), idlePages: inPages(idleCacheBytes), tablePages: Infinity };
  const inStates = (bytes: number): number => (engine.states ? Math.floor(bytes / engine.states.bytes) : 0);
  return {
    batchRows,
    maxQueue,
    ...paging,
    liveStates: inStates(liveStateBytes),
    checkpoints: inStates(checkpointBytes),
    clock,
  };
}

export function sequenceOptions(
  given: SequenceOptions = {},
  inherited: SequenceOptions = {},
): Required<SequenceOptions> {
  checkOptionNames('A sequence', given, SEQUENCE_OPTIONS);
  const {
    priority = inherited.priority ?? 0,
    cacheKey = inherited.cacheKey ?? '',
    sharePrefix = inherited.sharePrefix ?? true,
  } = given;
  checkNumber('priority', priority);
  if (typeof cacheKey !== 'string') throw invalidArgument('cacheKey', 'a string', cacheKey);
  return { priority, cacheKey, sharePrefix };
}
