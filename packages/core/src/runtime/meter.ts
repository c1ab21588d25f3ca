import type { Counters, Durations, OperationTime } from '../contract/counters';
import type { DeviceWork, EngineMeter } from './engine';

type Counts = Omit<Counters, 'pages' | 'operations'>;
type Writable<T> = { -readonly [Key in keyof T]: T[Key] };

/** Keeps a model's counters. Their parts are replaced and never changed, so a snapshot is a shallow copy. */
export class Meter implements EngineMeter {
  timesOperations = false;
  private counts = noCounts();
  private readonly operations = new Map<string, OperationTime>();

  constructor(readonly now: () => number) {}

  snapshot(pages: number): Counters {
    return { ...this.counts, pages, operations: [...this.operations.values()] };
  }

  reset(): void {
    this.counts = noCounts();
    this.operations.clear();
  }

  countStep(succeeded: boolean, waitMs: number, reusedRows: number): void {
    const { counts } = this;
    counts[succeeded ? 'steps' : 'failedSteps']++;
    counts.wait = withDuration(counts.wait, waitMs);
    counts.prefixHits += Number(reusedRows > 0);
    counts.prefixRows += reusedRows;
  }

  /** @param evaluated - None if it failed, and more than `rows` for greedy chunks. */
  countBatch(rows: number, evaluated: number, holdMs: number, isGreedy: boolean): void {
    const { counts } = this;
    const size = 32 - Math.clz32(rows - 1);
    counts.rows += evaluated;
    counts.hold = withDuration(counts.hold, holdMs);
    counts.batchSizes = Array.from(
      { length: Math.max(counts.batchSizes.length, size + 1) },
      (_, index) => (counts.batchSizes.at(index) ?? 0) + Number(index === size),
    );
    if (!isGreedy) return;
    const flushes = counts.chunkFlushes;
    counts.chunkFlushes = { ...withDuration(flushes, holdMs), tokens: flushes.tokens + evaluated };
  }

  countPreemption(): void {
    this.counts.preemptions++;
  }

  record({ hostSyncs, toDevice, fromDevice, weightReads, operations }: DeviceWork): void {
    const { counts } = this;
    counts.hostSyncs += hostSyncs;
    counts.toDevice = sum(counts.toDevice, toDevice);
    counts.fromDevice = sum(counts.fromDevice, fromDevice);
    if (weightReads) counts.weightReads = sum(counts.weightReads, weightReads);
    for (const operation of operations) {
      const key = `${operation.entry} ${operation.index}`;
      this.operations.set(key, { ...operation, ms: operation.ms + (this.operations.get(key)?.ms ?? 0) });
    }
  }
}

function noCounts(): Writable<Counts> {
  const never = { count: 0, totalMs: 0, worstMs: 0 };
  const nothing = { bytes: 0, ms: 0 };
  return {
    steps: 0,
    failedSteps: 0,
    rows: 0,
    batchSizes: [],
    wait: never,
    hold: never,
    chunkFlushes: { ...never, tokens: 0 },
    hostSyncs: 0,
    toDevice: nothing,
    fromDevice: nothing,
    weightReads: { hits: 0, misses: 0, bytes: 0, waitMs: 0 },
    prefixHits: 0,
    prefixRows: 0,
    preemptions: 0,
  };
}

function withDuration({ count, totalMs, worstMs }: Durations, ms: number): Durations {
  return { count: count + 1, totalMs: totalMs + ms, worstMs: Math.max(worstMs, ms) };
}

function sum<T extends Record<keyof T, number>>(a: T, b: T): T {
  const keys = Object.keys(a) as (keyof T)[];
  return Object.fromEntries(keys.map((key) => [key, a[key] + b[key]])) as T;
}
