import type { BatchReport } from '../contract/counters';
import { TokenstepError } from '../errors';
import { nextTurn } from '../slices';
import type { BatchPlanner, PlannedBatch } from './batch-planner';
import { rowsOf, type Engine, type RowResult } from './engine';
import type { Meter } from './meter';
import type { StepJob } from './step-job';

/** How long to wait before planning again when no step fitted in the cache, unless a new step comes first. */
const RETRY_MS = 25;
/** How many times a step is tried again after an allocation failed, each time with less memory for the others. */
const MEMORY_RETRIES = 8;
/** The same after the engine lost its caches, which the step itself may be causing. */
const LOSS_RETRIES = 16;

interface Ticket {
  readonly settle: (failure?: Failure) => void;
  /** Told when it has been settled. */
  readonly watchers: (() => void)[];
  readonly onBatch?: (report: BatchReport) => unknown;
  /** When it was queued, or its last batch ended. */
  waitingSince: number;
  waitMs: number;
  running?: boolean;
  /** It was in a batch that failed, so it runs by itself to show whose failure that was. */
  suspect?: boolean;
  memoryRetries: number;
  lossRetries: number;
  cancelled?: Failure;
}

interface InFlight {
  readonly batch: PlannedBatch;
  isInterrupted: boolean;
}

/** Boxed, since an abort's reason may be any value. */
interface Failure {
  readonly reason: unknown;
}

/** The queue of steps. It runs one batch at a time, unless the engine is a pipeline, and settles each step when its last row is done. */
export class Scheduler {
  private readonly tickets = new Map<StepJob, Ticket>();
  private draining?: Promise<void>;
  private wake?: () => void;
  private readonly inFlight = new Set<InFlight>();
  /** The engine's `cacheLosses` when the books of the cache were last emptied. */
  private knownLosses = 0;

  constructor(
    private readonly engine: Engine,
    private readonly planner: BatchPlanner,
    private readonly meter: Meter,
    private readonly maxQueue: number,
  ) {}

  get queued(): number {
    return this.tickets.size;
  }

  get freeSlots(): number {
    return Math.max(0, this.maxQueue - this.queued);
  }

  /** Throws `BUSY` if there is no room for a new sequence. */
  admit(): void {
    if (this.freeSlots > 0) return;
    throw new TokenstepError('BUSY', `The model has ${this.queued} steps queued: try again later, or raise maxQueue.`);
  }

  /** Resolves once the job has no rows left. It never settles while the engine is using the job's pages. */
  async run(job: StepJob, onBatch?: Ticket['onBatch']): Promise<void> {
    const failure = await new Promise<Failure | undefined>((resolve) => {
      const settle = (outcome?: Failure): void => {
        this.tickets.delete(job);
        job.rank.isQueued = false;
        const lastWait = outcome ? this.meter.now() - ticket.waitingSince : 0;
        this.meter.countStep(!outcome, ticket.waitMs + lastWait, job.reusedRows);
        resolve(outcome);
        for (const watcher of ticket.watchers) watcher();
      };
      const ticket: Ticket = {
        settle,
        watchers: [],
        onBatch,
        waitingSince: this.meter.now(),
        waitMs: 0,
        memoryRetries: 0,
        lossRetries: 0,
      };
      this.tickets.set(job, ticket);
      job.rank.isQueued = true;
      this.interruptFor(job);
      this.draining ??= this.drain();
      this.wake?.();
    });
    if (failure) throw failure.reason;
  }

  /** Makes `run(job)` reject: at once if the job is waiting, or else when its batch ends. */
  cancel(job: StepJob, reason: unknown): void {
    const ticket = this.tickets.get(job);
    if (!ticket) return;
    ticket.cancelled ??= { reason };
    if (!ticket.running) ticket.settle(ticket.cancelled);
  }

  /** Resolves when no step is waiting or running. */
  async idle(): Promise<void> {
    await this.draining;
  }

  /** Resolves when those of the steps now queued that pass a test have ended. */
  async settled(isAwaited: (job: StepJob) => boolean): Promise<void> {
    const awaited = [...this.tickets].filter(([job]) => isAwaited(job));
    await Promise.all(awaited.map(([, { watchers }]) => new Promise<void>((resolve) => watchers.push(resolve))));
  }

  private interruptFor(newcomer: StepJob): void {
    const { engine } = this;
    const [inFlight] = this.inFlight;
    if (this.inFlight.size !== 1 || inFlight.isInterrupted || !engine.interrupt) return;
    if (!this.planner.shouldInterrupt(inFlight.batch, newcomer)) return;
    inFlight.isInterrupted = true;
    engine.interrupt();
  }

  private get hasLostCache(): boolean {
    return (this.engine.cacheLosses ?? 0) !== this.knownLosses;
  }

  private async drain(): Promise<void> {
    // Waiting a turn lets every loop that the last batch woke ask for its next step, so they stay in one batch.
    await nextTurn();
    while (this.tickets.size > 0) {
      const batch = this.nextBatch();
      if (!batch) await this.pause();
      else if ((this.engine.batchesInFlight ?? 1) === 1) await this.runBatch(batch);
      else void this.runBatch(batch).then(() => this.wake?.());
      await nextTurn();
    }
    this.draining = undefined;
  }

  /** Undefined if nothing can run now. */
  private nextBatch(): PlannedBatch | undefined {
    const { planner, tickets, inFlight } = this;
    const queue = [...tickets.keys()];
    const suspect = queue.find((job) => tickets.get(job)?.suspect);
    const waiting = queue.filter((job) => !tickets.get(job)?.running);
    const { batchesInFlight = 1 } = this.engine;
    // Only decodes that all go well take turns in a pipeline. For anything else it first runs empty.
    const isPipelined = batchesInFlight > 1 && !suspect && !this.hasLostCache && planner.mayPipeline(queue);
    const isFull = inFlight.size >= (isPipelined ? batchesInFlight : 1);
    if (waiting.length === 0 || isFull || this.engine.isRecovering) return undefined;

    if (this.hasLostCache) planner.forgetCache();
    this.knownLosses = this.engine.cacheLosses ?? 0;
    const mostJobs = isPipelined ? Math.ceil(queue.length / batchesInFlight) : Infinity;
    const batch = planner.plan(suspect ? [suspect] : waiting, mostJobs);
    for (const job of batch.tooLarge) this.cancel(job, tooLarge(job.end, planner.bytesFor(job)));
    return batch.jobs.length > 0 ? batch : undefined;
  }

  /** Until a step comes or a batch ends. With no batch in flight, only briefly. */
  private async pause(): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      if (this.inFlight.size === 0) timer = setTimeout(resolve, RETRY_MS);
    });
    clearTimeout(timer);
  }

  private async runBatch(batch: PlannedBatch): Promise<void> {
    const { jobs, chunks, repeat } = batch;
    const tickets = jobs.map((job) => Object.assign(this.tickets.get(job) as Ticket, { running: true }));
    const began = this.meter.now();
    const inFlight = { batch, isInterrupted: false };
    this.inFlight.add(inFlight);
    let failure: { readonly reason: TokenstepError } | undefined;
    let results: RowResult[][] = [];
    try {
      results = await this.engine.run(chunks, this.meter, repeat);
      jobs.forEach((job, index) => job.chunkDone(chunks[index], results[index]));
    } catch (error) {
      for (const job of jobs) job.cache.abandon();
      failure = { reason: typed(error) };
    }
    this.inFlight.delete(inFlight);
    if (!failure) this.planner.record(batch, this.meter.now() - began);
    this.account(batch, tickets, began, failure ? undefined : results);

    if (failure && inFlight.isInterrupted) {
      for (const job of jobs) job.interruptions++;
      failure = undefined;
    } else if (failure && this.hasLostCache) {
      if (tickets.map((ticket) => ticket.lossRetries++).every((retries) => retries < LOSS_RETRIES)) failure = undefined;
    } else if (failure?.reason.code === 'OUT_OF_MEMORY') {
      const mayRetry = tickets.every((ticket) => ticket.memoryRetries < MEMORY_RETRIES);
      for (const ticket of tickets) ticket.memoryRetries++;
      if (mayRetry && this.planner.recoverMemory(batch)) failure = undefined;
    }
    tickets.forEach((ticket, index) => {
      Object.assign(ticket, { running: false, suspect: failure !== undefined });
      if (ticket.cancelled) ticket.settle(ticket.cancelled);
      else if (jobs[index].rowsLeft === 0) ticket.settle();
      else if (failure && jobs.length === 1) ticket.settle(failure);
    });
  }

  /** Counts a batch, and tells its steps of it. One that failed has no results. */
  private account({ chunks, repeat }: PlannedBatch, tickets: Ticket[], began: number, results?: RowResult[][]): void {
    const ended = this.meter.now();
    const holdMs = ended - began;
    const batchRows = rowsOf(chunks);
    const batchSteps = chunks.length;
    const reports = tickets.map((ticket, index): BatchReport => {
      const { position, tokens, outputs } = chunks[index];
      const outputRows = (results?.[index] ?? outputs).length;
      const rows = tokens.length - outputs.length + outputRows;
      const waitMs = began - ticket.waitingSince;
      ticket.waitMs += waitMs;
      ticket.waitingSince = ended;
      return { succeeded: results !== undefined, position, rows, outputRows, batchRows, batchSteps, waitMs, holdMs };
    });
    const evaluated = results ? reports.reduce((total, { rows }) => total + rows, 0) : 0;
    this.meter.countBatch(batchRows, evaluated, holdMs, repeat !== undefined);
    tickets.forEach(({ onBatch }, index) => {
      // A listener must not harm the steps, whether it throws or rejects.
      if (onBatch) new Promise((resolve) => resolve(onBatch(reports[index]))).catch(() => undefined);
    });
  }
}

function tooLarge(tokens: number, bytes: number): TokenstepError {
  const megabytes = Math.ceil(bytes / (1 << 20));
  const problem = `The cache of ${tokens} tokens takes ${megabytes} MiB, which is more than there is beside the weights`;
  return new TokenstepError('OUT_OF_MEMORY', `${problem}: use fewer tokens, a smaller model or more memory.`);
}

function typed(error: unknown): TokenstepError {
  if (error instanceof TokenstepError) return error;
  const cause = error instanceof Error ? error.message : String(error);
  return new TokenstepError('BACKEND_FAILED', `The backend failed (${cause}). The step may be tried again.`, {
    cause: error,
  });
}
