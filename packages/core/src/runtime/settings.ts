import type { SchedulerOptions, SequenceOptions } from '../contract/scheduling';
import { checkInteger, checkNumber, invalidArgument } from '../errors';
import { checkOptionNames, type OptionNames } from '../option-names';
import type { Engine } from './engine';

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

/** The scheduler's options, checked and with their defaults. That of `checkpointBytes` depends on the cache groups. */
export type Limits = Required<Omit<SchedulerOptions, 'checkpointBytes'>> & Pick<SchedulerOptions, 'checkpointBytes'>;

export function schedulerLimits(engine: Engine, options: SchedulerOptions): Limits {
  checkOptionNames('scheduler', options, SCHEDULER_OPTIONS);
  const {
    batchRows = engine.batchRows,
    maxQueue = 1024,
    cacheBytes = Infinity,
    idleCacheBytes = 256 << 20,
    liveStateBytes = Infinity,
    checkpointBytes,
    clock = (): number => performance.now(),
  } = options;
  const onePage = [engine, ...(engine.windows ?? [])].reduce((bytes, group) => bytes + group.pageBytes, 0);
  checkInteger('batchRows', batchRows, 1, engine.batchRows);
  checkInteger('maxQueue', maxQueue, 1);
  if (cacheBytes !== Infinity) checkNumber('cacheBytes', cacheBytes, onePage);
  checkNumber('idleCacheBytes', idleCacheBytes, 0);
  if (liveStateBytes !== Infinity) checkNumber('liveStateBytes', liveStateBytes, 0);
  if (checkpointBytes !== undefined) checkNumber('checkpointBytes', checkpointBytes, 0);
  if (typeof clock !== 'function') throw invalidArgument('clock', 'a function', clock);
  return { batchRows, maxQueue, cacheBytes, idleCacheBytes, liveStateBytes, checkpointBytes, clock };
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
