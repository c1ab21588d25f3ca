import type { SchedulerOptions, SequenceOptions } from '../contract/scheduling';
import { checkInteger, checkNumber, invalidArgument } from '../errors';
import type { Engine } from './engine';

export interface Limits {
  readonly batchRows: number;
  readonly maxQueue: number;
  readonly pages: number;
  readonly idlePages: number;
  readonly clock: () => number;
}

export function schedulerLimits(engine: Engine, options: SchedulerOptions): Limits {
  const { batchRows = engine.batchRows, maxQueue = 1024, cacheBytes = Infinity, idleCacheBytes = 256 << 20 } = options;
  checkInteger('batchRows', batchRows, 1, engine.batchRows);
  checkInteger('maxQueue', maxQueue, 1);
  if (cacheBytes !== Infinity) checkNumber('cacheBytes', cacheBytes, engine.pageBytes);
  checkNumber('idleCacheBytes', idleCacheBytes, 0);
  const { clock = (): number => performance.now() } = options;
  if (typeof clock !== 'function') throw invalidArgument('clock', 'a function', clock);
  const inPages = (bytes: number): number => Math.floor(bytes / Math.max(1, engine.pageBytes));
  return { batchRows, maxQueue, pages: inPages(cacheBytes), idlePages: inPages(idleCacheBytes), clock };
}

export function sequenceOptions(
  given: SequenceOptions = {},
  inherited: SequenceOptions = {},
): Required<SequenceOptions> {
  const {
    priority = inherited.priority ?? 0,
    cacheKey = inherited.cacheKey ?? '',
    sharePrefix = inherited.sharePrefix ?? true,
  } = given;
  checkNumber('priority', priority);
  if (typeof cacheKey !== 'string') throw invalidArgument('cacheKey', 'a string', cacheKey);
  return { priority, cacheKey, sharePrefix };
}
