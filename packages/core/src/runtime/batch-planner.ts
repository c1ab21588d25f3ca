import type { Chunk } from './engine';
import type { PagePool } from './page-pool';
import type { PageTable } from './page-table';
import type { StepJob } from './step-job';

/** A step with no more rows left than this is a decode or a draft, and goes ahead of prefills. */
const SHORT_STEP_ROWS = 16;
/** A step that this many batches left out, for want of rows or in favour of its juniors, goes ahead of everything. */
const STARVED_BATCHES = 8;
/** A sequence that had no rows in this many batches is not in the middle of a generation. */
const IDLE_BATCHES = 8;

type IsIdle = (table: PageTable) => boolean;

export interface PlannedBatch {
  readonly jobs: StepJob[];
  readonly chunks: Chunk[];
  /** Above 1 for a batch of greedy chunks. */
  readonly steps: number;
}

/** Decides which rows run next, and whose cache makes room for them. */
export class BatchPlanner {
  preemptions = 0;
  private batches = 0;

  constructor(
    private readonly pool: PagePool,
    private readonly batchRows: number,
  ) {}

  /**
   * The next batch, with its pages reserved. No batch is in flight. It is empty if the pages are all with senior
   * sequences that are between steps; after a few empty ones, those count as idle.
   */
  plan(queue: readonly StepJob[]): PlannedBatch {
    this.batches++;
    for (const job of queue) job.reusePrefix();
    const steps = queue.reduce((least, job) => Math.min(least, job.greedySteps), this.batchRows);
    const batch: PlannedBatch = { jobs: [], chunks: [], steps };
    const waiting = new Set(queue.map((job) => job.table));
    const isIdle: IsIdle = (table) => !waiting.has(table) && this.batches - table.lastBatch > IDLE_BATCHES;
    const pagesInMaking = new Set<string>();
    let room = this.batchRows;
    for (const job of queue.toSorted(byUrgency)) {
      // Waiting for the pages of senior sequences is not starving.
      const seniors = batch.jobs.filter((other) => bySeniority(other.table, job.table) < 0).length;
      const isShutOut = room === 0 || job.isHead !== (batch.chunks.at(0)?.isHead ?? job.isHead);
      const isOvertaken = isShutOut || seniors < batch.jobs.length;
      job.passedOver = isOvertaken ? job.passedOver + 1 : 0;
      // A batch of greedy chunks has no place for a step that was preempted while the batch was being filled.
      if (isShutOut || job.greedySteps < steps) continue;
      // Steps that begin alike wait for the first of them, and then reuse its pages.
      const key = job.nextKey;
      if (key !== undefined && pagesInMaking.has(key)) continue;
      // A preempted sequence comes back only with a page to spare for each senior, or it would soon be preempted again.
      const spare = job.isRecomputing ? seniors : 0;
      if (!this.freePagesFor(job, steps, spare, isIdle) || !this.freeStateFor(job, isIdle)) continue;
      if (key !== undefined) pagesInMaking.add(key);
      const chunk = job.nextChunk(room, steps);
      room -= chunk.tokens.length;
      job.passedOver = 0;
      job.table.lastBatch = this.batches;
      batch.jobs.push(job);
      batch.chunks.push(chunk);
    }
    return batch;
  }

  /** Frees pages for all that is left of a step, if it can. */
  private freePagesFor(job: StepJob, steps: number, spare: number, isIdle: IsIdle): boolean {
    const shortage = (): number => job.table.pagesNeeded(job.rowsLeft + steps - 1) + spare - this.pool.freePages;
    if (shortage() <= 0) return true;
    const victims = this.victimsOf(job, isIdle);
    // Nobody loses a cache for a step that would still not fit.
    if (victims.reduce((pages, victim) => pages + victim.pageCount, 0) < shortage()) return false;
    return this.preempt(victims, () => shortage() <= 0);
  }

  /** Frees room for the state that a chunk writes, if it can. A sequence that is alone with its heads needs none. */
  private freeStateFor(job: StepJob, isIdle: IsIdle): boolean {
    const { states, tables } = this.pool;
    if (!states?.isFull || this.preempt(this.victimsOf(job, isIdle), () => !states.isFull)) return true;
    return [...tables].every(({ serial }) => serial === job.table.serial);
  }

  /**
   * Who must yield to a step: idle sequences, and then the most junior. An active sequence yields only to a more senior
   * one, so two never take turns to evict each other.
   */
  private victimsOf({ table }: StepJob, isIdle: IsIdle): PageTable[] {
    return [...this.pool.tables]
      .filter(
        (other) =>
          other !== table && other.lastBatch < this.batches && (isIdle(other) || bySeniority(table, other) < 0),
      )
      .sort((a, b) => Number(isIdle(b)) - Number(isIdle(a)) || bySeniority(b, a));
  }

  private preempt(victims: readonly PageTable[], isEnough: () => boolean): boolean {
    for (const victim of victims) {
      victim.truncate(0);
      this.preemptions++;
      if (isEnough()) return true;
    }
    return false;
  }
}

function bySeniority(a: PageTable, b: PageTable): number {
  return b.priority - a.priority || a.serial - b.serial;
}

function byUrgency(a: StepJob, b: StepJob): number {
  const starvation = (job: StepJob): number => (job.passedOver >= STARVED_BATCHES ? job.passedOver : 0);
  const isLong = (job: StepJob): number => Number(job.rowsLeft > SHORT_STEP_ROWS);
  // Drafts go first, so that the steps that verify them meet in one batch.
  return (
    starvation(b) - starvation(a) ||
    Number(b.isHead) - Number(a.isHead) ||
    isLong(a) - isLong(b) ||
    bySeniority(a.table, b.table)
  );
}
