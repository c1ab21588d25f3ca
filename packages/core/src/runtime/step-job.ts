import type { Draw } from '../contract/sampler';
import type { Token } from '../contract/token';
import type { ChunkKind, StepExtent } from './cache/cache-group';
import type { TokenRange } from './cache/prefix-chain';
import type { SequenceCache } from './cache/sequence-cache';
import {
  MAIN_ENTRY,
  NOISE_TOKENS,
  type Chunk,
  type Engine,
  type Repeat,
  type RowRequest,
  type RowResult,
} from './engine';
import type { Rank } from './rank';

/** Says that a sequence's rows run another entry than the main one, from some position on. */
export interface EntrySwitch {
  readonly entry: string;
  readonly position: number;
  /** The most rows that the entry takes in a chunk. */
  readonly maxRows: number;
  /** Whether its rows see each other, and so must all be in one chunk. */
  readonly isBlock?: boolean;
}

/** Makes a step of one row grow by its last row's choice. */
export interface Growth extends Repeat {
  /** Set for `stepAhead`, which ends with the first batch that reaches its row. */
  readonly guess?: Required<Draw>;
}

/** What a step asks for. */
export interface StepRequest {
  readonly committed: readonly Token[];
  readonly tokens: readonly Token[];
  /** For an entry that has inputs, whose step is one chunk. */
  readonly inputs?: Chunk['inputs'];
  /** What is wanted of the last `outputs.length` rows. */
  readonly outputs: readonly RowRequest[];
  readonly entrySwitch?: EntrySwitch;
  readonly repeat?: Growth;
  /**
   * Set for one of many texts that are awaited together, so that full batches matter more than when each ends. `'whole'`
   * also says that its rows must all be in one chunk.
   */
  readonly packing?: 'dense' | 'whole';
}

/** One step on its way through the scheduler. It goes on from wherever its cache ends, a chunk at a time. */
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
  /** Whether it has begun as a prefill. It then stays one, however few rows are left. */
  hasRunAsPrefill = false;
  private readonly outputs: RowRequest[];
  private readonly extent: StepExtent;
  private hasRun = false;

  constructor(
    readonly cache: SequenceCache,
    private readonly request: StepRequest,
  ) {
    this.tokens = [...request.tokens];
    this.outputs = [...request.outputs];
    this.extent = { committed: request.committed.length, rows: request.tokens.length };
  }

  get rank(): Rank {
    return this.cache.rank;
  }

  get packing(): StepRequest['packing'] {
    return this.request.packing;
  }

  /** The length of the sequence with all of the step's rows. */
  get end(): number {
    return this.extent.committed + this.tokens.length;
  }

  get rowsLeft(): number {
    return this.end - this.cache.length;
  }

  /** Whether it goes on from cached tokens and wants the output of every row, as a step that verifies a draft does. */
  get isVerifying(): boolean {
    const { committed, rows } = this.extent;
    return committed > 0 && this.cache.length >= committed && this.outputs.length === rows;
  }

  /** Whether it lacks the cache of some committed tokens, and has not begun to make it again. */
  get isRecomputing(): boolean {
    return !this.hasRun && this.rowsLeft > this.tokens.length;
  }

  /** The entry that its next row runs. */
  get entry(): string {
    return this.currentSwitch?.entry ?? MAIN_ENTRY;
  }

  /** Whether the rows that are left must run as one chunk. */
  get isAtBlock(): boolean {
    return this.currentSwitch?.isBlock ?? false;
  }

  /** How many steps an engine could take by itself from here. */
  get repeatsLeft(): number {
    const { repeat } = this.request;
    return repeat && this.rowsLeft === 1 ? Math.min(repeat.steps - this.results.length, this.cache.mostRepeats) : 1;
  }

  /** Whether it may end after any row. */
  get isGuessing(): boolean {
    return this.request.repeat?.guess !== undefined;
  }

  get stopTokens(): readonly Token[] {
    return this.request.repeat?.stopTokens ?? [];
  }

  /** The key of the page that it would evaluate next, if that page could come from the prefix cache. */
  get nextKey(): string | undefined {
    return this.cache.nextKey(this.range, this.reuseLimit);
  }

  reusePrefix(): void {
    const { cache, extent } = this;
    const before = Math.max(cache.length, extent.committed);
    cache.reusePrefix(this.range, this.reuseLimit, extent);
    // Once it has run, it may be finding its own pages again after a preemption.
    if (!this.hasRun && cache.length > before) this.reusedRows = cache.length - extent.committed;
  }

  /** A chunk of at most `room` rows, in a batch that runs `steps` times. */
  nextChunk(room: number, steps: number, entries: Engine['entries']): Chunk {
    const { cache, entry, currentSwitch } = this;
    const position = cache.length;
    const most = Math.min(room, this.rowsLeft);
    const rows = currentSwitch
      ? Math.min(most, currentSwitch.maxRows)
      : cache.chunkRows(Math.min(most, this.mainEnd - position), this.end - 1);
    const lookBack = entries?.[entry]?.lookBack;
    const guess = steps > 1 ? this.request.repeat?.guess : undefined;
    this.hasRun = true;
    return {
      entry,
      variant: cache.variant,
      position,
      inputs: this.request.inputs,
      tokens: this.range(position, position + rows),
      ...(lookBack && { earlierTokens: this.range(Math.max(0, position - lookBack), position) }),
      outputs: this.outputs.slice(this.results.length, Math.max(0, position + rows - this.firstOutput)),
      ...(guess && { draw: { ...guess, history: this.range(Math.max(0, this.end - NOISE_TOKENS), this.end) } }),
      ...cache.reserve(rows + steps - 1, kindOfChunk(entry, steps)),
    };
  }

  chunkDone(chunk: Chunk, results: readonly RowResult[]): void {
    for (const result of results) {
      this.results.push(result);
      if (!this.isGuessing || result !== results.at(-1)) this.growAfter(result);
    }
    // A batch that repeats gives more results than its chunks have outputs.
    const rows = chunk.tokens.length + results.length - chunk.outputs.length;
    this.cache.settle(rows, this.extent, chunk.entry === MAIN_ENTRY ? this.range : undefined);
  }

  private growAfter({ scan, choice }: RowResult): void {
    const { repeat } = this.request;
    if (!repeat || !scan || this.results.length === repeat.steps) return;
    const next = choice ?? scan.topK[0].token;
    if (repeat.stopTokens.includes(next)) return;
    this.tokens.push(next);
    this.outputs.push(this.outputs[0]);
  }

  /** Where the rows of the main entry end. */
  private get mainEnd(): number {
    return this.request.entrySwitch?.position ?? Infinity;
  }

  private get currentSwitch(): EntrySwitch | undefined {
    return this.cache.length >= this.mainEnd ? this.request.entrySwitch : undefined;
  }

  private get firstOutput(): number {
    return this.end - this.outputs.length;
  }

  /** Reuse stops before the first row whose output is still wanted or that runs another entry, and leaves a row to run. */
  private get reuseLimit(): number {
    return Math.min(this.firstOutput + this.results.length, this.mainEnd, this.end - 1);
  }

  private readonly range: TokenRange = (first, end) => {
    const { committed } = this.request;
    const inStep = (position: number): number => Math.max(0, position - committed.length);
    return committed.slice(first, end).concat(this.tokens.slice(inStep(first), inStep(end)));
  };
}

function kindOfChunk(entry: string, steps: number): ChunkKind {
  if (entry !== MAIN_ENTRY) return 'other entry';
  return steps > 1 ? 'repeating' : 'plain';
}
