import type { ModelInfo } from '../contract/model';
import type { Reductions } from '../contract/reductions';
import type { SequenceOptions } from '../contract/scheduling';
import type { GreedyOptions, Sequence, StepOptions } from '../contract/sequence';
import { checkTokens, type Token } from '../contract/token';
import { checkInteger, invalidArgument, TokenstepError } from '../errors';
import { checkOptionNames, type OptionNames } from '../option-names';
import type { PageTable } from './page-table';
import type { Scheduler } from './scheduler';
import { sequenceOptions } from './settings';
import { StepJob, type StepRequest } from './step-job';
import { collectRows, exchangeRows, requestRows, type Row } from './step-rows';

/** What a sequence needs of its model. */
export interface SequenceHost {
  readonly info: ModelInfo;
  readonly scheduler: Scheduler;
  readonly hasGreedyChunks: boolean;
  readonly hasHead: boolean;
  /** Frees the cache of a sequence that is collected without `dispose`. */
  readonly dropped: FinalizationRegistry<PageTable>;
  readonly recycle: (logits: Float32Array) => void;
  checkLive(): void;
}

const STEP_OPTIONS: OptionNames<StepOptions> = { logits: true, reductions: true, signal: true, onBatch: true };
const GREEDY_OPTIONS: OptionNames<GreedyOptions> = { stopTokens: true, reductions: true, signal: true, onBatch: true };

interface LastStep {
  readonly tokens: readonly Token[];
  readonly rows: readonly Row[];
  readonly reusedRows?: number;
  /** Undefined until `commit` is called. */
  committed?: number;
}

/** The contract's rules, kept as books over a page table. Only `step` reaches the engine. */
export class PagedSequence implements Sequence {
  private last?: LastStep;
  /** The last committed row, which a fork inherits. */
  private tip: Row = {};
  private job?: StepJob;
  private disposed = false;
  /** The position from which its rows are the prediction head's. */
  private headFrom = Infinity;

  /** @param isAdmitted - Whether it has been let into the queue, after which it is never refused. */
  constructor(
    private readonly host: SequenceHost,
    private readonly table: PageTable,
    private readonly options: SequenceOptions,
    readonly tokens: Token[] = [],
    private isAdmitted = false,
  ) {
    host.dropped.register(this, table, this);
  }

  get reusedRows(): number {
    return this.last?.reusedRows ?? 0;
  }

  get stepGreedy(): Sequence['stepGreedy'] {
    return this.host.hasGreedyChunks ? this.greedy.bind(this) : undefined;
  }

  get forkHead(): Sequence['forkHead'] {
    if (!this.host.hasHead) return undefined;
    // It works for this sequence, so it is as senior.
    return () => this.branch(Math.min(this.headFrom, this.tokens.length), undefined, this.table.serial);
  }

  async step(input: ArrayLike<Token>, options: StepOptions = {}): Promise<void> {
    checkOptionNames('step', options, STEP_OPTIONS);
    const tokens = this.checkStep(input);
    const outputs = requestRows(tokens.length, options, this.host.info.vocabSize);
    await this.run({ tokens, outputs }, options);
  }

  private async greedy(token: Token, count: number, options: GreedyOptions = {}): Promise<Token[]> {
    checkOptionNames('stepGreedy', options, GREEDY_OPTIONS);
    checkInteger('count', count, 1);
    const { vocabSize } = this.host.info;
    const tokens = this.checkStep([token], count);
    const outputs = requestRows(1, { logits: 'none', reductions: { ...options.reductions } }, vocabSize);
    const greedy = { rows: count, stopTokens: checkTokens(options.stopTokens ?? [], vocabSize) };
    const rows = await this.run({ tokens, outputs, greedy }, options);
    return rows.flatMap(({ reductions }) => reductions?.argMax ?? []);
  }

  private async run(
    request: Omit<StepRequest, 'committed' | 'headFrom'>,
    { signal, reductions, onBatch }: StepOptions,
  ): Promise<readonly Row[]> {
    signal?.throwIfAborted();
    if (!this.isAdmitted) this.host.scheduler.admit();
    this.isAdmitted = true;
    const wanted = { ...reductions };
    const job = new StepJob(this.table, { ...request, committed: this.tokens, headFrom: this.headFrom });
    const abort = (): void => this.host.scheduler.cancel(job, signal?.reason);
    signal?.addEventListener('abort', abort);
    this.table.truncate(this.tokens.length);
    this.job = job;
    try {
      await this.host.scheduler.run(job, onBatch);
      const rows = collectRows(job.tokens.length, job.results, wanted);
      this.setLast({ tokens: job.tokens, rows, reusedRows: job.reusedRows });
      return rows;
    } catch (error) {
      this.table.truncate(this.tokens.length);
      throw error;
    } finally {
      signal?.removeEventListener('abort', abort);
      this.job = undefined;
      if (this.disposed) this.dispose();
    }
  }

  logits(row?: number, into?: Float32Array): Float32Array {
    const logits = this.read(row, 'logits', "step with logits: 'all'");
    if (into === undefined) return logits.slice();
    if (!(into instanceof Float32Array) || into.length !== logits.length) {
      throw invalidArgument('into', `a Float32Array of ${logits.length} elements`, into);
    }
    into.set(logits);
    return into;
  }

  reductions(row?: number): Reductions {
    return this.read(row, 'reductions', "step with reductions: { rows: 'all' }");
  }

  commit(count?: number): void {
    this.checkIdle();
    const { last } = this;
    if (!last) throw new TokenstepError('ROW_NOT_COMPUTED', 'There are no rows to commit: call step first.');
    const done = last.committed ?? 0;
    count ??= last.tokens.length;
    checkInteger('count', count, done, last.tokens.length);
    for (let row = done; row < count; row++) this.tokens.push(last.tokens[row]);
    if (count > 0) this.setTip(last.rows[count - 1]);
    last.committed = count;
  }

  rewind(length: number): void {
    this.checkIdle();
    checkInteger('length', length, 0, this.tokens.length);
    if (length < this.tokens.length) this.setTip({});
    if (this.headFrom !== Infinity) this.headFrom = Math.min(this.headFrom, length);
    this.tokens.length = length;
    this.table.truncate(length);
    this.setLast(undefined);
  }

  fork(changes?: SequenceOptions): Sequence {
    return this.branch(this.headFrom, changes);
  }

  dispose(): void {
    this.disposed = true;
    this.host.dropped.unregister(this);
    this.setLast(undefined);
    this.setTip({});
    if (this.job) this.host.scheduler.cancel(this.job, disposedError());
    else this.table.truncate(0);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  private branch(headFrom: number, changes?: SequenceOptions, serial?: number): Sequence {
    this.checkLive();
    const options = sequenceOptions(changes, this.options);
    const table = this.table.share(this.tokens.length, options, serial);
    const fork = new PagedSequence(this.host, table, options, [...this.tokens], this.isAdmitted && !changes);
    fork.headFrom = headFrom;
    fork.setTip(this.tip);
    if (this.tokens.length > 0) fork.setLast({ tokens: this.tokens.slice(-1), rows: [this.tip], committed: 1 });
    return fork;
  }

  private setLast(last: LastStep | undefined): void {
    exchangeRows(last?.rows ?? [], this.last?.rows ?? [], this.host.recycle);
    this.last = last;
  }

  private setTip(tip: Row): void {
    exchangeRows([tip], [this.tip], this.host.recycle);
    this.tip = tip;
  }

  private read<Part extends keyof Row>(row: number | undefined, part: Part, remedy: string): NonNullable<Row[Part]> {
    this.checkLive();
    const rows = this.last?.rows;
    if (!rows) throw new TokenstepError('ROW_NOT_COMPUTED', `There are no ${part} to read: call step first.`);
    row ??= rows.length - 1;
    if (!Number.isInteger(row) || row < 0 || row >= rows.length) {
      throw new TokenstepError('ROW_NOT_COMPUTED', `There is no row ${row}: ask for one from 0 to ${rows.length - 1}.`);
    }
    const value = rows[row][part];
    if (!value) throw new TokenstepError('ROW_NOT_COMPUTED', `Row ${row} has no ${part}: ${remedy} to get them.`);
    return value;
  }

  private checkStep(input: ArrayLike<Token>, rows?: number): Token[] {
    this.checkIdle();
    if (this.last && this.last.committed === undefined) {
      throw new TokenstepError(
        'UNCOMMITTED_STEP',
        'The last step was not committed: call commit() to keep its rows, or commit(0) to discard them.',
      );
    }
    const { vocabSize, contextLength } = this.host.info;
    const tokens = checkTokens(input, vocabSize);
    if (tokens.length === 0) throw new TokenstepError('EMPTY_INPUT', 'The step is empty: pass at least one token.');
    const length = this.tokens.length + (rows ?? tokens.length);
    if (length > contextLength) {
      throw new TokenstepError(
        'CONTEXT_OVERFLOW',
        `${length} tokens do not fit in a context of ${contextLength}: use fewer, or a larger contextLength.`,
      );
    }
    return tokens;
  }

  private checkIdle(): void {
    this.checkLive();
    if (!this.job) return;
    throw new TokenstepError('STEP_IN_PROGRESS', 'This sequence is in a step: await it first, or use a fork.');
  }

  private checkLive(): void {
    this.host.checkLive();
    if (this.disposed) throw disposedError();
  }
}

function disposedError(): TokenstepError {
  return new TokenstepError('DISPOSED', 'The sequence was disposed: create a new one.');
}
