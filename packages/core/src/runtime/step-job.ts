import type { Token } from '../contract/token';
import type { Chunk, RowRequest, RowResult } from './engine';
import type { PageTable } from './page-table';

/** What a step asks for. */
export interface StepRequest {
  readonly committed: readonly Token[];
  readonly tokens: readonly Token[];
  /** What is wanted of the last `outputs.length` rows. */
  readonly outputs: readonly RowRequest[];
  readonly priority: number;
}

/** One step on its way through the scheduler. It goes on from wherever its table ends, a chunk at a time. */
export class StepJob {
  /** One for each of the request's outputs, once no rows are left. */
  readonly results: RowResult[] = [];
  readonly priority: number;
  private readonly end: number;

  constructor(
    private readonly table: PageTable,
    private readonly request: StepRequest,
  ) {
    this.priority = request.priority;
    this.end = request.committed.length + request.tokens.length;
  }

  get rowsLeft(): number {
    return this.end - this.table.length;
  }

  nextChunk(rows: number): Chunk {
    const { committed, tokens, outputs } = this.request;
    const first = this.table.length;
    const tokenAt = (position: number): Token =>
      position < committed.length ? committed[position] : tokens[position - committed.length];
    return {
      ...this.table.reserve(rows),
      tokens: Array.from({ length: rows }, (_, row) => tokenAt(first + row)),
      outputs: outputs.slice(this.results.length, Math.max(0, first + rows - (this.end - outputs.length))),
    };
  }

  chunkDone(chunk: Chunk, results: readonly RowResult[]): void {
    this.table.length += chunk.tokens.length;
    this.results.push(...results);
  }

  chunkFailed(): void {
    this.table.dropPartialPage();
  }
}
