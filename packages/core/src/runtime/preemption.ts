import type { PagePool } from './page-pool';
import type { PageTable } from './page-table';
import type { StepJob } from './step-job';

/** A sequence that had no rows in this many batches is not in the middle of a generation. */
const IDLE_BATCHES = 8;

/** `'wait'`: senior sequences hold the memory. `'never'`: the sequence is larger than all the memory that there is. */
export type Fit = 'now' | 'wait' | 'never';

/** The higher priority first, and then the older. */
export function bySeniority(a: PageTable, b: PageTable): number {
  return b.priority - a.priority || a.serial - b.serial;
}

/** Makes room for the steps of one batch, by taking the cache of other sequences away. */
export class Preemption {
  /** @param waiting - This model's sequences that the batch is being planned for. */
  constructor(
    private readonly pool: PagePool,
    private readonly waiting: ReadonlySet<PageTable>,
  ) {}

  /**
   * Frees memory for all that is left of a step, if it can.
   *
   * @param spare - Pages to leave free besides.
   */
  makeRoom(job: StepJob, steps: number, spare: number): Fit {
    const { table } = job;
    const pagesNeeded = (): number => table.pagesNeeded(job.rowsLeft + steps - 1) + spare;
    if (this.pool.bytesOf(table.pageCount + pagesNeeded() - spare) > this.pool.budget.mostBytes) return 'never';
    const fits = this.withinPageLimit(table, pagesNeeded) && this.withinStateLimit(table);
    return fits && this.withinBudget(table, pagesNeeded) ? 'now' : 'wait';
  }

  /** The model's own `cacheBytes`. */
  private withinPageLimit(table: PageTable, pagesNeeded: () => number): boolean {
    const shortage = (): number => pagesNeeded() - this.pool.freePages;
    if (shortage() <= 0) return true;
    const victims = this.victimsAmong(this.pool.tables, table);
    // Nobody loses a cache for a step that would still not fit.
    if (victims.reduce((pages, victim) => pages + victim.pageCount, 0) < shortage()) return false;
    return preempt(victims, () => shortage() <= 0);
  }

  /** The model's own `liveStateBytes`. A sequence that is alone with its heads runs whatever that is. */
  private withinStateLimit(table: PageTable): boolean {
    const { states, tables } = this.pool;
    if (!states?.isFull || preempt(this.victimsAmong(tables, table), () => !states.isFull)) return true;
    return [...tables].every(({ serial }) => serial === table.serial);
  }

  /** The memory that it shares with other models. A sequence to which all others yield runs whatever that is. */
  private withinBudget(table: PageTable, pagesNeeded: () => number): boolean {
    const { pool } = this;
    const shortage = (): number => pool.bytesOf(pagesNeeded()) - pool.budget.freeBytes;
    if (shortage() <= 0) return true;
    const others = pool.budget.pools
      .flatMap(({ tables }) => [...tables])
      .filter(({ serial }) => serial !== table.serial);
    const victims = this.victimsAmong(others, table);
    const allYield = victims.length === others.length;
    const theirBytes = victims.reduce((bytes, victim) => bytes + victim.pool.bytesOf(victim.pageCount), 0);
    if (!allYield && theirBytes < shortage()) return false;
    return preempt(victims, () => shortage() <= 0) || allYield;
  }

  /**
   * Who must yield to a sequence: idle ones, and then the most junior. An active sequence yields only to a more senior
   * one, so two never take turns to evict each other.
   */
  private victimsAmong(tables: Iterable<PageTable>, table: PageTable): PageTable[] {
    const mustYield = (other: PageTable): boolean => this.isIdle(other) || bySeniority(table, other) < 0;
    return [...tables]
      .filter((other) => other !== table && !other.isInBatch && mustYield(other))
      .sort((a, b) => Number(this.isIdle(b)) - Number(this.isIdle(a)) || bySeniority(b, a));
  }

  private isIdle(table: PageTable): boolean {
    const isWaiting = table.pool === this.pool ? this.waiting.has(table) : table.isQueued;
    return !isWaiting && this.pool.budget.batches - table.lastBatch > IDLE_BATCHES;
  }
}

function preempt(victims: readonly PageTable[], isEnough: () => boolean): boolean {
  for (const victim of victims) {
    victim.truncate(0);
    victim.pool.onPreempt();
    if (isEnough()) return true;
  }
  return false;
}
