import type { SharedBudget } from './cache/budget';
import type { ModelCache } from './cache/model-cache';
import { MAIN_ENTRY, rowsOf, type Chunk, type Engine, type Repeat } from './engine';
import type { Pace } from './pace';
import { Preemption, type Headroom } from './preemption';
import { byRank } from './rank';
import type { StepJob } from './step-job';

/** A step with no more rows than this is a decode, perhaps with a draft. Any other is a prefill. */
const MOST_DECODE_ROWS = 16;
/** The same for a step that verifies a draft. */
const MOST_VERIFIED_ROWS = 32;
/** A step that this many batches left out, for want of rows or in favour of lower ranks, goes ahead of everything. */
const STARVED_BATCHES = 8;
/** A batch that finishes a prefill has at most this many times that prefill's work. */
const FINISHING_SLOWDOWN = 2;
/** A batch is interrupted only for a step with this many times fewer rows left. */
const INTERRUPTING_RATIO = 8;
/** A batch with no more rows than this is never interrupted. */
const FEWEST_INTERRUPTED_ROWS = 32;

export interface PlannedBatch {
  readonly jobs: StepJob[];
  readonly chunks: Chunk[];
  /** Those of the chunks that are decodes. */
  readonly decodes: Chunk[];
  /** Set for a batch that repeats. */
  repeat?: Repeat;
  /** Steps that no memory could ever hold. */
  readonly tooLarge: StepJob[];
}

function isDecode(job: StepJob): boolean {
  const mostRows = job.isVerifying ? MOST_VERIFIED_ROWS : MOST_DECODE_ROWS;
  return job.rowsLeft <= mostRows && !job.hasRunAsPrefill && !job.packing;
}

/** Decides which rows run next. */
export class BatchPlanner {
  /** The rows of the decodes that shared the last batch with a prefill. One may be a moment late for the next. */
  private lastDecodeRows = 0;

  constructor(
    private readonly cache: ModelCache,
    private readonly budget: SharedBudget,
    private readonly pace: Pace,
    private readonly entries: Engine['entries'],
  ) {}

  /**
   * The next batch, with its memory reserved. No other batch has any of these steps. It is empty if the memory is all with sequences of
   * a higher rank that are between steps; after a few empty ones, those count as idle.
   */
  plan(queue: readonly StepJob[], mostJobs = Infinity): PlannedBatch {
    const { cache, budget } = this;
    budget.beginBatch();
    for (const job of queue) job.reusePrefix();
    const batch: PlannedBatch = { jobs: [], chunks: [], decodes: [], tooLarge: [] };
    const caches = queue.map((job) => job.cache);
    const preemption = new Preemption(cache, budget, new Set(caches));
    // A batch repeats only as often as every step in the queue can, and never at the cost of anyone's cache.
    const mostSteps = queue.reduce((least, job) => Math.min(least, job.repeatsLeft), this.batchRows);
    const steps = mostSteps > 1 && preemption.hasRoomToRepeat(caches, mostSteps) ? mostSteps : 1;
    const prefills = queue.filter((job) => !isDecode(job));
    const pagesInMaking = new Set<string>();
    let freeRows = this.batchRows;
    let prefillWork = 0;
    let mostPrefillWork = this.allowanceBeside(queue);

    for (const job of queue.toSorted(byUrgency)) {
      if (batch.jobs.length === mostJobs) break;
      const { rowsLeft, rank } = job;
      const decodes = isDecode(job);
      const rowWork = this.pace.workOf(job.cache.length, 1);
      // The first prefill always gets a row, unless the decodes are being timed alone.
      const round = prefillWork === 0 ? Math.ceil : Math.floor;
      const longestChunk = Math.max(FEWEST_INTERRUPTED_ROWS, this.batchRows >> job.interruptions);
      const prefillRows = Math.min(round((mostPrefillWork - prefillWork) / rowWork), longestChunk);
      const share = decodes ? freeRows : Math.min(freeRows, prefillRows);
      const room = job.packing === 'whole' || job.isAtBlock ? roomForWhole(job, freeRows, batch) : share;

      // Waiting for the memory of higher ranks is not starving.
      const higherRanks = batch.jobs.filter((other) => other.rank.outranks(rank)).length;
      const isShutOut = room <= 0 || job.entry !== (batch.chunks.at(0)?.entry ?? job.entry);
      const isOvertaken = isShutOut || higherRanks < batch.jobs.length;
      job.passedOver = isOvertaken ? job.passedOver + 1 : 0;
      // A batch that repeats has no place for a step that was preempted while the batch was being filled.
      if (isShutOut || job.repeatsLeft < steps) continue;
      // Steps that begin alike wait for the first of them, and then reuse its pages.
      const key = job.nextKey;
      if (key !== undefined && pagesInMaking.has(key)) continue;

      const demand = { cache: job.cache, rows: rowsLeft + steps - 1 };
      const fit = preemption.makeRoom(demand, headroomFor(job, prefills, higherRanks));
      job.lacksMemory = fit === 'wait';
      if (fit === 'never') batch.tooLarge.push(job);
      if (fit !== 'now') continue;

      if (key !== undefined) pagesInMaking.add(key);
      const chunk = job.nextChunk(room, steps, this.entries);
      const rows = chunk.tokens.length;
      freeRows -= rows;
      if (decodes) batch.decodes.push(chunk);
      else prefillWork += rows * rowWork;
      const finishesPrefill = !decodes && rows === rowsLeft && !job.packing;
      if (finishesPrefill) mostPrefillWork = Math.min(mostPrefillWork, FINISHING_SLOWDOWN * prefillWork);
      job.passedOver = 0;
      job.hasRunAsPrefill = !decodes;
      rank.lastBatch = budget.batches;
      batch.jobs.push(job);
      batch.chunks.push(chunk);
    }
    if (steps > 1) batch.repeat = { steps, stopTokens: [...new Set(batch.jobs.flatMap((job) => job.stopTokens))] };
    this.lastDecodeRows = prefillWork > 0 ? rowsOf(batch.decodes) : 0;
    cache.evictToFit();
    budget.evictToFit();
    return batch;
  }

  /** Whether some steps may be in one batch while the others are in another. Such batches compete for nothing. */
  mayPipeline(queue: readonly StepJob[]): boolean {
    return queue.every((job) => isDecode(job) && !job.lacksMemory);
  }

  /** After the engine has lost its caches. No batch is in flight. */
  forgetCache(): void {
    for (const sequence of this.cache.sequences) sequence.truncate(0);
    this.cache.evict(Infinity);
  }

  /** Learns from the time that a batch took. */
  record({ chunks, decodes, repeat }: PlannedBatch, ms: number): void {
    if (decodes.length === 0 || repeat || chunks[0].entry !== MAIN_ENTRY) return;
    const prefills = chunks.filter((chunk) => !decodes.includes(chunk));
    this.pace.record(decodes, prefills, ms);
  }

  /** Whether a step that has just come should not have to wait for the batch in flight, whose work may then be lost. */
  shouldInterrupt({ jobs, chunks, decodes, repeat }: PlannedBatch, newcomer: StepJob): boolean {
    if (repeat) return jobs.some((job) => job.isGuessing);
    if (decodes.length > 0 || rowsOf(chunks) <= FEWEST_INTERRUPTED_ROWS) return false;
    // A whole text cannot go on in smaller chunks, so it might be interrupted for ever.
    if (jobs.some(({ packing }) => packing === 'whole')) return false;
    newcomer.reusePrefix();
    const goesAhead = (job: StepJob): boolean =>
      job.rowsLeft > Math.max(this.batchRows, INTERRUPTING_RATIO * newcomer.rowsLeft) && byUrgency(newcomer, job) < 0;
    return jobs.every(goesAhead);
  }

  /** Makes room after an allocation failed for a batch. False if no other sequence had any memory to give. */
  recoverMemory({ jobs }: PlannedBatch): boolean {
    const { arrival } = jobs[0].rank;
    const hasAny = ({ sequences, idleBytes }: ModelCache): boolean =>
      idleBytes > 0 || [...sequences].some(({ rank }) => rank.arrival !== arrival);
    if (jobs.length === 1 && !this.budget.caches.some(hasAny)) return false;
    this.budget.shrinkAfterFailure();
    return true;
  }

  /** The most that a step's sequence will hold. */
  bytesFor(job: StepJob): number {
    return this.cache.bytesFor(job.end);
  }

  private get batchRows(): number {
    return this.cache.limits.batchRows;
  }

  /** The work that prefills may add to the decodes of a queue. A decode that waits for memory holds nobody up. */
  private allowanceBeside(queue: readonly StepJob[]): number {
    const decodes = queue.filter((job) => isDecode(job) && job.entry === MAIN_ENTRY && !job.lacksMemory);
    const rows = decodes.reduce((sum, job) => sum + job.rowsLeft, 0);
    if (rows > 0) return this.pace.allowance(rows);
    const forLateDecodes = this.lastDecodeRows > 0 ? this.pace.allowance(this.lastDecodeRows) : 0;
    return forLateDecodes > 0 ? forLateDecodes : Infinity;
  }
}

/** A whole text or a block gets all of its rows or none. A text that no batch has room for gets a batch to itself. */
function roomForWhole({ rowsLeft }: StepJob, freeRows: number, { jobs }: PlannedBatch): number {
  return rowsLeft <= freeRows || jobs.length === 0 ? rowsLeft : 0;
}

/**
 * A step leaves room for the rest of every prefill that outranks it and has begun. A preempted sequence comes back only
 * with room for the waiting ones too, and a page for each higher rank in the batch, or it would soon be preempted again.
 */
function headroomFor(job: StepJob, prefills: readonly StepJob[], higherRanks: number): Headroom {
  const ahead = prefills.filter(
    (other) => other.rank.outranks(job.rank) && (other.hasRunAsPrefill || job.isRecomputing),
  );
  return {
    prefills: ahead.map(({ cache, rowsLeft }) => ({ cache, rows: rowsLeft })),
    pages: job.isRecomputing ? higherRanks : 0,
  };
}

function byUrgency(a: StepJob, b: StepJob): number {
  const starvation = (job: StepJob): number => (job.passedOver >= STARVED_BATCHES ? job.passedOver : 0);
  const prefillRows = (job: StepJob): number => (isDecode(job) ? 0 : job.rowsLeft);
  // Other entries draft for the main one. They go first, so that the steps that verify their drafts meet in one batch.
  return (
    starvation(b) - starvation(a) ||
    Number(a.entry === MAIN_ENTRY) - Number(b.entry === MAIN_ENTRY) ||
    Number(isDecode(b)) - Number(isDecode(a)) ||
    b.rank.priority - a.rank.priority ||
    prefillRows(a) - prefillRows(b) ||
    byRank(a.rank, b.rank)
  );
}
