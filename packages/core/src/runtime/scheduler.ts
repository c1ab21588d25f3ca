import { TokenstepError } from '../errors';
import type { Chunk, Engine } from './engine';
import type { StepJob } from './step-job';

/** A step with no more rows left than this is a decode or a draft, and goes ahead of prefills. */
const SHORT_STEP_ROWS = 16;

interface Ticket {
  readonly job: StepJob;
  readonly settle: (failure?: Failure) => void;
  running: boolean;
  cancelled?: Failure;
}

/** Boxed, since an abort's reason may be any value. */
interface Failure {
  readonly reason: unknown;
}

/** Gathers the steps that are waiting into batches, and runs one batch at a time. */
export class Scheduler {
  private readonly tickets = new Map<StepJob, Ticket>();
  private draining?: Promise<void>;

  constructor(private readonly engine: Engine) {}

  /** Resolves once the job has no rows left. It never settles while the engine is using the job's pages. */
  async run(job: StepJob): Promise<void> {
    const failure = await new Promise<Failure | undefined>((resolve) => {
      const settle = (outcome?: Failure): void => {
        this.tickets.delete(job);
        resolve(outcome);
      };
      this.tickets.set(job, { job, settle, running: false });
      this.draining ??= this.drain();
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

  private async drain(): Promise<void> {
    // Waiting a turn lets every loop that the last batch woke ask for its next step, so they stay in one batch.
    await nextTurn();
    while (this.tickets.size > 0) {
      await this.runBatch(this.pickRows());
      await nextTurn();
    }
    this.draining = undefined;
  }

  /** How many rows each step gets in the next batch. The sort is stable, so equals go in the order of arrival. */
  private pickRows(): [Ticket, number][] {
    const isLong = ({ job }: Ticket): number => Number(job.rowsLeft > SHORT_STEP_ROWS);
    const queue = [...this.tickets.values()].sort((a, b) => isLong(a) - isLong(b) || b.job.priority - a.job.priority);
    const picked: [Ticket, number][] = [];
    let room = this.engine.batchRows;
    for (const ticket of queue) {
      if (room === 0) break;
      const rows = Math.min(room, ticket.job.rowsLeft);
      picked.push([ticket, rows]);
      room -= rows;
    }
    return picked;
  }

  private async runBatch(picked: [Ticket, number][]): Promise<void> {
    const chunks: Chunk[] = picked.map(([{ job }, rows]) => job.nextChunk(rows));
    for (const [ticket] of picked) ticket.running = true;
    let failure: Failure | undefined;
    try {
      const results = await this.engine.run(chunks);
      picked.forEach(([{ job }], index) => job.chunkDone(chunks[index], results[index]));
    } catch (error) {
      for (const [{ job }] of picked) job.chunkFailed();
      failure = { reason: typed(error) };
    }
    for (const [ticket] of picked) {
      ticket.running = false;
      if (ticket.cancelled) ticket.settle(ticket.cancelled);
      else if (ticket.job.rowsLeft === 0) ticket.settle();
      else if (failure && picked.length === 1) ticket.settle(failure);
    }
    if (failure && picked.length > 1) await this.runApart(picked);
  }

  /** Finds whose failure a batch's was, by running its steps one by one. */
  private async runApart(picked: [Ticket, number][]): Promise<void> {
    for (const entry of picked) {
      if (this.tickets.has(entry[0].job)) await this.runBatch([entry]);
    }
  }
}

function typed(error: unknown): TokenstepError {
  if (error instanceof TokenstepError) return error;
  const cause = error instanceof Error ? error.message : String(error);
  return new TokenstepError('BACKEND_FAILED', `The backend failed (${cause}). The step may be tried again.`, {
    cause: error,
  });
}

/** Resolves after all pending promise callbacks. Browsers have no `setImmediate`. */
function nextTurn(): Promise<void> {
  return new Promise((resolve) => (typeof setImmediate === 'function' ? setImmediate(resolve) : setTimeout(resolve)));
}
