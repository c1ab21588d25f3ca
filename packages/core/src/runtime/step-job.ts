import type { Token } from '../contract/token';
import type { Chunk, RowRequest, RowResult } from './engine';
import type { PageTable, TokenRange } from './page-table';

/** What a step asks for. */
export interface StepRequest {
  readonly committed: readonly Token[];
  readonly tokens: readonly Token[];
  /** What is wanted of the last `outputs.length` rows. */
  readonly outputs: readonly RowRequest[];
  /** The position from which rows are the prediction head's, or `Infinity`. */
  readonly headFrom: number;
  /** Set for a greedy chunk, which grows by its last row's arg-max until it has `rows` or meets a stop token. */
  readonly greedy?: { readonly rows: number; readonly stopTokens: readonly Token[] };
}

/** One step on its way through the scheduler. It goes on from wherever its table ends, a chunk at a time. */
export class StepJob {
  readonly tokens: Token[];
  /** One for each output, once no rows are left. */
  readonly results: RowResult[] = [];
  reusedRows = 0;
  /** How many batches in a row have left it out unfairly. */
  passedOver = 0;
  /** Whether it was last left out for want of memory. */
  lacksMemory = false;
  /** How many of its batches were interrupted. Each halves its later chunks, so that less work is lost. */
  interruptions = 0;
  /** Whether it has begun as a long step. It then stays one, however few rows are left. */
  hasRunAsPrompt = false;
  private readonly outputs: RowRequest[];
  private hasRun = false;

  constructor(
    readonly table: PageTable,
    private readonly request: StepRequest,
  ) {
    this.tokens = [...request.tokens];
    this.outputs = [...request.outputs];
  }

  get rowsLeft(): number {
    return this.end - this.table.length;
  }

  /** Whether it lacks the cache of some committed tokens, and has not begun to make it again. */
  get isRecomputing(): boolean {
    return !this.hasRun && this.rowsLeft > this.tokens.length;
  }

  /** Whether its next row is the prediction head's. */
  get isHead(): boolean {
    return this.table.length >= this.request.headFrom;
  }

  /** How many steps an engine could take by itself from here. */
  get greedySteps(): number {
    const { greedy } = this.request;
    return greedy && this.rowsLeft === 1 ? greedy.rows - this.results.length : 1;
  }

  get stopTokens(): readonly Token[] {
    return this.request.greedy?.stopTokens ?? [];
  }

  /** The key of the page that it would evaluate next, if that page could come from the prefix cache. */
  get nextKey(): string | undefined {
    return this.table.nextKey(this.range, this.reuseLimit);
  }

  reusePrefix(): void {
    const before = Math.max(this.table.length, this.request.committed.length);
    this.table.adopt(this.range, this.reuseLimit, this.request.committed.length);
    // Once it has run, it may be finding its own pages again after a preemption.
    if (!this.hasRun && this.table.length > before) this.reusedRows = this.table.length - this.request.committed.length;
  }

  /** A chunk of at most `room` rows. */
  nextChunk(room: number, steps: number): Chunk {
    const { table, isHead } = this;
    const first = table.length;
    const rows = isHead
      ? 1
      : table.chunkRows(Math.min(room, this.rowsLeft, this.request.headFrom - first), this.end - 1);
    this.hasRun = true;
    return {
      ...table.reserve(rows + steps - 1, isHead),
      isHead,
      tokens: this.range(first, first + rows),
      outputs: this.outputs.slice(this.results.length, Math.max(0, first + rows - this.firstOutput)),
    };
  }

  chunkDone(chunk: Chunk, results: readonly RowResult[]): void {
    const { greedy } = this.request;
    for (const result of results) {
      this.results.push(result);
      const best = result.scan?.topK[0].token;
      if (!greedy || best === undefined || this.results.length === greedy.rows || greedy.stopTokens.includes(best))
        continue;
      this.tokens.push(best);
      this.outputs.push(this.outputs[0]);
    }
    const step = { committed: this.request.committed.length, rows: this.tokens.length };
    this.table.settle(chunk, chunk.tokens.length + results.length - chunk.outputs.length, this.range, step);
  }

  private get end(): number {
    return this.request.committed.length + this.tokens.length;
  }

  private get firstOutput(): number {
    return this.end - this.outputs.length;
  }

  /** Reuse stops before the first row whose output is still wanted, or that is the head's, and leaves one row to run. */
  private get reuseLimit(): number {
    return Math.min(this.firstOutput + this.results.length, this.request.headFrom, this.end - 1);
  }

  private readonly range: TokenRange = (first, end) => {
    const { committed } = this.request;
    const own = (position: number): number => Math.max(0, position - committed.length);
    return committed.slice(first, end).concat(this.tokens.slice(own(first), own(end)));
  };
}
