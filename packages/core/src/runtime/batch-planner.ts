import { rowsOf, type Chunk } from './engine';
import type { Pace } from './pace';
import type { PagePool } from './page-pool';
import { bySeniority, Preemption } from './preemption';
import type { StepJob } from './step-job';

/** A step with no more rows than this is a stream's, a decode or a draft. Any other is a prompt's. */
const SHORT_STEP_ROWS = 16;
/** A step that this many batches left out, for want of rows or in favour of its juniors, goes ahead of everything. */
const STARVED_BATCHES = 8;
/** A batch that finishes a prompt has at most this many times that prompt's work. */
const FINISHING_SLOWDOWN = 2;
/** A batch is interrupted only for a step with this many times fewer rows left, and only if it has more than 32. */
const [INTERRUPTING_RATIO, FEWEST_INTERRUPTED_ROWS] = [8, 32];

export interface PlannedBatch {
  readonly jobs: StepJob[];
  readonly chunks: Chunk[];
  /** Those of the chunks that are streams'. */
  readonly streams: Chunk[];
  /** Above 1 for a batch of greedy chunks. */
  readonly steps: number;
  /** Steps that no memory could ever hold. */
  readonly tooLarge: StepJob[];
}

const isShort = (job: StepJob): boolean => job.rowsLeft <= SHORT_STEP_ROWS && !job.hasRunAsPrompt;

/** Decides which rows run next. */
export class BatchPlanner {
  /** The rows of the streams that shared the last batch with a prompt. One may be a moment late for the next. */
  private lastStreamRows = 0;

  constructor(
    private readonly pool: PagePool,
    private readonly batchRows: number,
    private readonly pace: Pace,
  ) {}

  /**
   * The next batch, with its pages reserved. No batch is in flight. It is empty if the pages are all with senior
   * sequences that are between steps; after a few empty ones, those count as idle.
   */
  plan(queue: readonly StepJob[]): PlannedBatch {
    const { budget } = this.pool;
    budget.beginBatch();
    for (const job of queue) job.reusePrefix();
    const steps = queue.reduce((least, job) => Math.min(least, job.greedySteps), this.batchRows);
    const batch: PlannedBatch = { jobs: [], chunks: [], streams: [], steps, tooLarge: [] };
    const preemption = new Preemption(this.pool, new Set(queue.map((job) => job.table)));
    const pagesInMaking = new Set<string>();
    const prompts = queue.filter((job) => !isShort(job));
    const begunPrompts = prompts.filter((job) => job.hasRunAsPrompt);
    let freeRows = this.batchRows;
    let [promptWork, mostPromptWork] = [0, this.allowanceBeside(queue)];

    for (const job of queue.toSorted(byUrgency)) {
      const { table, rowsLeft } = job;
      const isStream = isShort(job);
      const rowWork = this.pace.workOf(table.length, 1);
      // The first prompt always gets a row, unless the streams are being timed alone.
      const round = promptWork === 0 ? Math.ceil : Math.floor;
      const longestChunk = Math.max(FEWEST_INTERRUPTED_ROWS, this.batchRows >> job.interruptions);
      const promptRows = Math.min(round((mostPromptWork - promptWork) / rowWork), longestChunk);
      const room = isStream ? freeRows : Math.min(freeRows, promptRows);

      // Waiting for the pages of senior sequences is not starving.
      const seniors = batch.jobs.filter((other) => bySeniority(other.table, table) < 0).length;
      const isShutOut = room <= 0 || job.isHead !== (batch.chunks.at(0)?.isHead ?? job.isHead);
      const isOvertaken = isShutOut || seniors < batch.jobs.length;
      job.passedOver = isOvertaken ? job.passedOver + 1 : 0;
      // A batch of greedy chunks has no place for a step that was preempted while the batch was being filled.
      if (isShutOut || job.greedySteps < steps) continue;
      // Steps that begin alike wait for the first of them, and then reuse its pages.
      const key = job.nextKey;
      if (key !== undefined && pagesInMaking.has(key)) continue;
      // A preempted sequence comes back only with a page to spare for each senior, or it would soon be preempted again.
      const spare = job.isRecomputing ? seniors + pagesPromised(job, prompts) : pagesPromised(job, begunPrompts);
      const fit = preemption.makeRoom(job, steps, spare);
      job.lacksMemory = fit === 'wait';
      if (fit === 'never') batch.tooLarge.push(job);
      if (fit !== 'now') continue;

      if (key !== undefined) pagesInMaking.add(key);
      const chunk = job.nextChunk(room, steps);
      const rows = chunk.tokens.length;
      freeRows -= rows;
      if (isStream) batch.streams.push(chunk);
      else promptWork += rows * rowWork;
      if (!isStream && rows === rowsLeft) mostPromptWork = Math.min(mostPromptWork, FINISHING_SLOWDOWN * promptWork);
      job.passedOver = 0;
      job.hasRunAsPrompt = !isStream;
      table.lastBatch = budget.batches;
      batch.jobs.push(job);
      batch.chunks.push(chunk);
    }
    this.lastStreamRows = promptWork > 0 ? rowsOf(batch.streams) : 0;
    budget.evictToFit();
    return batch;
  }

  /** Learns from the time that a batch took. */
  record({ chunks, streams, steps }: PlannedBatch, ms: number): void {
    if (streams.length === 0 || steps > 1 || chunks[0].isHead) return;
    const prompts = chunks.filter((chunk) => !streams.includes(chunk));
    this.pace.record(streams, prompts, ms);
  }

  /** Whether a step that has just come should not have to wait for the batch in flight, whose work is then lost. */
  shouldInterrupt({ jobs, chunks, streams }: PlannedBatch, newcomer: StepJob): boolean {
    if (streams.length > 0 || rowsOf(chunks) <= FEWEST_INTERRUPTED_ROWS) return false;
    newcomer.reusePrefix();
    const goesAhead = (job: StepJob): boolean =>
      job.rowsLeft > Math.max(this.batchRows, INTERRUPTING_RATIO * newcomer.rowsLeft) && byUrgency(newcomer, job) < 0;
    return jobs.every(goesAhead);
  }

  /** Makes room after an allocation failed for a batch. False if no other sequence had any memory to give. */
  recoverMemory({ jobs }: PlannedBatch): boolean {
    const { budget } = this.pool;
    const { serial } = jobs[0].table;
    const hasAny = ({ tables, idleBytes }: PagePool): boolean =>
      idleBytes > 0 || [...tables].some((table) => table.serial !== serial);
    if (jobs.length === 1 && !budget.pools.some(hasAny)) return false;
    budget.shrinkAfterFailure();
    return true;
  }

  /** The work that prompts may add to the streams of a queue. A stream that waits for memory holds nobody up. */
  private allowanceBeside(queue: readonly StepJob[]): number {
    const streams = queue.filter((job) => isShort(job) && !job.isHead && !job.lacksMemory);
    const rows = streams.reduce((sum, job) => sum + job.rowsLeft, 0);
    if (rows > 0) return this.pace.allowance(rows);
    return (this.lastStreamRows > 0 && this.pace.allowance(this.lastStreamRows)) || Infinity;
  }
}

/** The pages that prompts have yet to fill, and that a step must leave to them because they are senior to it. */
function pagesPromised({ table }: StepJob, prompts: readonly StepJob[]): number {
  const seniors = prompts.filter((other) => bySeniority(other.table, table) < 0);
  return seniors.reduce((pages, other) => pages + other.table.pagesNeeded(other.rowsLeft), 0);
}

function byUrgency(a: StepJob, b: StepJob): number {
  const starvation = (job: StepJob): number => (job.passedOver >= STARVED_BATCHES ? job.passedOver : 0);
  const promptRows = (job: StepJob): number => (isShort(job) ? 0 : job.rowsLeft);
  // Drafts go first, so that the steps that verify them meet in one batch.
  return (
    starvation(b) - starvation(a) ||
    Number(b.isHead) - Number(a.isHead) ||
    Number(isShort(b)) - Number(isShort(a)) ||
    b.table.priority - a.table.priority ||
    promptRows(a) - promptRows(b) ||
    bySeniority(a.table, b.table)
  );
}
