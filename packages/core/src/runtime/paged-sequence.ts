import type { ModelInfo } from '../contract/model';
import type { Reductions } from '../contract/reductions';
import { checkDraw, type Draw } from '../contract/sampler';
import type { CacheLoad, CacheSource } from '../contract/saved-cache';
import type { SequenceOptions } from '../contract/scheduling';
import type { AheadOptions, GreedyOptions, Sequence, StepOptions } from '../contract/sequence';
import { checkTokens, type Token } from '../contract/token';
import { checkInteger, invalidArgument, TokenstepError } from '../errors';
import { checkOptionNames, type OptionNames } from '../option-names';
import type { SequenceCache } from './cache/sequence-cache';
import { hiddenStateName, MAIN_ENTRY } from './engine';
import { Rank } from './rank';
import { loadCache, openCache } from './saved-cache/load';
import { saveCache } from './saved-cache/save';
import type { SequenceHost } from './sequence-host';
import { sequenceOptions } from './settings';
import { StepJob, type EntrySwitch, type StepRequest } from './step-job';
import { collectRows, exchangeRows, requestRows, type Row } from './step-rows';

const STEP_OPTIONS: OptionNames<StepOptions> = {
  logits: true,
  reductions: true,
  hidden: true,
  signal: true,
  onBatch: true,
};
const GREEDY_OPTIONS: OptionNames<GreedyOptions> = { stopTokens: true, reductions: true, signal: true, onBatch: true };
const AHEAD_OPTIONS: OptionNames<AheadOptions> = { ...GREEDY_OPTIONS, draw: true };

interface LastStep {
  readonly tokens: readonly Token[];
  readonly rows: readonly Row[];
  readonly reusedRows?: number;
  /** Undefined until `commit` is called. */
  committed?: number;
}

/** A list of tokens with a cache, which keeps the contract's rules. Only a step reaches the engine. */
export class PagedSequence implements Sequence {
  private last?: LastStep;
  /** The last committed row, which a fork inherits. */
  private lastCommitted: Row = {};
  private job?: StepJob;
  private disposed = false;
  private entrySwitch?: EntrySwitch;

  /** @param isAdmitted - Whether it has been let into the queue, after which it is never refused. */
  constructor(
    private readonly host: SequenceHost,
    private readonly cache: SequenceCache,
    private readonly options: Required<SequenceOptions>,
    readonly tokens: Token[] = [],
    private isAdmitted = false,
  ) {
    host.runtime.droppedSequences.register(this, cache, this);
  }

  get reusedRows(): number {
    return this.last?.reusedRows ?? 0;
  }

  get stepGreedy(): Sequence['stepGreedy'] {
    return this.canRepeat ? this.greedy.bind(this) : undefined;
  }

  get stepAhead(): Sequence['stepAhead'] {
    const { stepsAhead = 1 } = this.host.runtime.engine;
    return this.canRepeat && stepsAhead > 1 ? this.ahead.bind(this, stepsAhead) : undefined;
  }

  get forkHead(): Sequence['forkHead'] {
    return this.host.runtime.engine.entries?.mtp && (() => this.forkInto('mtp'));
  }

  get saveCache(): Sequence['saveCache'] {
    return this.hasSavableCache ? this.save.bind(this) : undefined;
  }

  get loadCache(): Sequence['loadCache'] {
    return this.hasSavableCache ? this.load.bind(this) : undefined;
  }

  async step(input: ArrayLike<Token>, options: StepOptions = {}): Promise<void> {
    checkOptionNames('step', options, STEP_OPTIONS);
    const tokens = this.checkStep(input);
    const entry = this.host.runtime.engine.entries?.[this.entrySwitch?.entry ?? MAIN_ENTRY];
    const outputs = requestRows(tokens.length, options, this.host.info, entry);
    await this.run({ tokens, outputs }, options);
  }

  private async greedy(token: Token, count: number, options: GreedyOptions = {}): Promise<Token[]> {
    checkOptionNames('stepGreedy', options, GREEDY_OPTIONS);
    checkInteger('count', count, 1);
    const rows = await this.repeat(token, count, options);
    return rows.flatMap(({ reductions }) => reductions?.argMax ?? []);
  }

  private async ahead(most: number, token: Token, count: number, options: AheadOptions = {}): Promise<Token[]> {
    checkOptionNames('stepAhead', options, AHEAD_OPTIONS);
    checkInteger('count', count, 1);
    const draw = checkDraw(options.draw ?? { topK: 1 });
    const reductions = { ...options.reductions, topK: Math.max(draw.topK, options.reductions?.topK ?? 1) };
    await this.repeat(token, Math.min(count, most), { ...options, reductions }, draw);
    return this.last?.tokens.slice(1) ?? [];
  }

  private repeat(token: Token, steps: number, options: GreedyOptions, guess?: Required<Draw>): Promise<readonly Row[]> {
    const { info } = this.host;
    const tokens = this.checkStep([token], steps);
    const outputs = requestRows(1, { logits: 'none', reductions: { ...options.reductions } }, info);
    const stopTokens = checkTokens(options.stopTokens ?? [], info.vocabSize);
    return this.run({ tokens, outputs, repeat: { steps, stopTokens, guess } }, options);
  }

  private async run(
    request: Omit<StepRequest, 'committed' | 'entrySwitch'>,
    { signal, reductions, onBatch }: StepOptions,
  ): Promise<readonly Row[]> {
    signal?.throwIfAborted();
    if (!this.isAdmitted) this.host.runtime.scheduler.admit();
    this.isAdmitted = true;
    const wanted = { ...reductions };
    const job = new StepJob(this.cache, { ...request, committed: this.tokens, entrySwitch: this.entrySwitch });
    const abort = (): void => this.host.runtime.scheduler.cancel(job, signal?.reason);
    signal?.addEventListener('abort', abort);
    // The earlier rows of a block see the new ones too, so they are evaluated again.
    this.cache.truncate(this.entrySwitch?.isBlock ? this.entrySwitch.position : this.tokens.length);
    this.job = job;
    try {
      await this.host.runtime.scheduler.run(job, onBatch);
      const rows = collectRows(job.tokens.length, job.results, wanted);
      this.setLast({ tokens: job.tokens, rows, reusedRows: job.reusedRows });
      return rows;
    } catch (error) {
      this.cache.truncate(this.tokens.length);
      throw error;
    } finally {
      signal?.removeEventListener('abort', abort);
      this.job = undefined;
      if (this.disposed) this.dispose();
    }
  }

  logits(row?: number, into?: Float32Array): Float32Array {
    const logits = this.read(row, 'logits', (each) => each.logits, "step with logits: 'all'");
    if (into === undefined) return logits.slice();
    if (!(into instanceof Float32Array) || into.length !== logits.length) {
      throw invalidArgument('into', `a Float32Array of ${logits.length} elements`, into);
    }
    into.set(logits);
    return into;
  }

  reductions(row?: number): Reductions {
    return this.read(row, 'reductions', (each) => each.reductions, "step with reductions: { rows: 'all' }");
  }

  hidden(layer: number, row?: number): Float32Array {
    const remedy = `step with hidden: { layers: [${layer}], rows: 'all' }`;
    const pick = ({ buffers }: Row): Float32Array | undefined => buffers?.[hiddenStateName(layer)];
    return this.read(row, `hidden states of layer ${layer}`, pick, remedy).slice();
  }

  commit(count?: number): void {
    this.checkIdle();
    const { last } = this;
    if (!last) throw new TokenstepError('ROW_NOT_COMPUTED', 'There are no rows to commit: call step first.');
    const done = last.committed ?? 0;
    count ??= last.tokens.length;
    checkInteger('count', count, done, last.tokens.length);
    for (let row = done; row < count; row++) this.tokens.push(last.tokens[row]);
    if (count > 0) this.setLastCommitted(last.rows[count - 1]);
    last.committed = count;
  }

  rewind(length: number): void {
    this.checkIdle();
    checkInteger('length', length, 0, this.tokens.length);
    if (length < this.tokens.length) this.setLastCommitted({});
    if (this.entrySwitch && length < this.entrySwitch.position)
      this.entrySwitch = { ...this.entrySwitch, position: length };
    this.tokens.length = length;
    this.cache.truncate(length);
    this.setLast(undefined);
  }

  fork(changes?: SequenceOptions): Sequence {
    this.checkLive();
    const options = sequenceOptions(changes, this.options);
    // With options of its own it is a new request, which the queue may refuse.
    return this.copy(options, this.host.runtime.newRank(options.priority), this.isAdmitted && !changes);
  }

  dispose(): void {
    this.disposed = true;
    this.host.runtime.droppedSequences.unregister(this);
    this.setLast(undefined);
    this.setLastCommitted({});
    if (this.job) this.host.runtime.scheduler.cancel(this.job, disposedError());
    else this.cache.truncate(0);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  private get canRepeat(): boolean {
    return (this.host.runtime.engine.canRepeat ?? false) && !this.entrySwitch;
  }

  private get hasSavableCache(): boolean {
    return this.host.runtime.engine.cacheLayout !== undefined && !this.entrySwitch;
  }

  private async *save(): AsyncGenerator<Uint8Array, void> {
    this.checkLive();
    const { host, options, tokens } = this;
    const rank = host.runtime.newRank(options.priority);
    yield* saveCache(host, this.cache.fork(tokens.length, rank, partitionOf(host.info, options)), tokens);
  }

  private async load(source: CacheSource, expected: ArrayLike<Token>): Promise<CacheLoad> {
    const reader = openCache(source);
    try {
      this.checkIdle();
      const tokens = checkTokens(expected, this.host.info.vocabSize);
      return await loadCache(this.host, this.cache, reader, tokens, (length) => {
        this.rewind(0);
        for (const token of tokens.slice(0, length)) this.tokens.push(token);
      });
    } finally {
      reader.close();
    }
  }

  /** A fork whose further rows run another entry. It works for this sequence, and so has the same rank. */
  private forkInto(entry: string): Sequence {
    this.checkLive();
    const { priority, arrival } = this.cache.rank;
    const fork = this.copy(this.options, new Rank(priority, arrival), this.isAdmitted);
    const { block } = this.host.info.draftHead ?? {};
    fork.entrySwitch ??= {
      entry,
      position: this.tokens.length,
      maxRows: block?.size ?? this.host.runtime.engine.entries?.[entry]?.maxRows ?? Infinity,
      isBlock: block !== undefined,
    };
    return fork;
  }

  private copy(options: Required<SequenceOptions>, rank: Rank, isAdmitted: boolean): PagedSequence {
    const { tokens, lastCommitted } = this;
    const cache = this.cache.fork(tokens.length, rank, partitionOf(this.host.info, options));
    const fork = new PagedSequence(this.host, cache, options, [...tokens], isAdmitted);
    fork.entrySwitch = this.entrySwitch;
    fork.setLastCommitted(lastCommitted);
    if (tokens.length > 0) fork.setLast({ tokens: tokens.slice(-1), rows: [lastCommitted], committed: 1 });
    return fork;
  }

  private setLast(last: LastStep | undefined): void {
    exchangeRows(last?.rows ?? [], this.last?.rows ?? [], this.host.runtime.recycle);
    this.last = last;
  }

  private setLastCommitted(row: Row): void {
    exchangeRows([row], [this.lastCommitted], this.host.runtime.recycle);
    this.lastCommitted = row;
  }

  private read<T>(row: number | undefined, part: string, pick: (row: Row) => T | undefined, remedy: string): T {
    this.checkLive();
    const rows = this.last?.rows;
    if (!rows) throw new TokenstepError('ROW_NOT_COMPUTED', `There are no ${part} to read: call step first.`);
    row ??= rows.length - 1;
    if (!Number.isInteger(row) || row < 0 || row >= rows.length) {
      throw new TokenstepError('ROW_NOT_COMPUTED', `There is no row ${row}: ask for one from 0 to ${rows.length - 1}.`);
    }
    const value = pick(rows[row]);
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
    const { isBlock, position = 0, maxRows = Infinity } = this.entrySwitch ?? {};
    if (isBlock) checkInteger("The length of the head's block", length - position, 1, maxRows);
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

/** The partition of the prefix cache that a sequence uses, if it uses any. Each variant has its own. */
export function partitionOf(info: ModelInfo, { cacheKey, sharePrefix }: Required<SequenceOptions>): string | undefined {
  return sharePrefix ? `${info.fingerprint} ${cacheKey}` : undefined;
}

function disposedError(): TokenstepError {
  return new TokenstepError('DISPOSED', 'The sequence was disposed: create a new one.');
}
