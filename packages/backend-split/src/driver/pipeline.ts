import { TokenstepError } from '@tokenstep/core';
import type { VariantChanges } from '@tokenstep/models';
import {
  callAddon,
  type NativeBatch,
  type NativeChunk,
  type NativeResult,
  type RunningProgram,
} from '@tokenstep/native';
import { runSlice, type Parts, type SliceResult } from './route';
import { joinResults, sliceBatch, type Slice } from './slices';

/** A prefill is cut into this many slices for each stage that would otherwise wait, unless they would be too small. */
const SLICES_FOR_STAGE = 8;
const LEAST_SLICE_ROWS = 32;
/** Below this overlap, one stage does nearly all the work, and is quickest with whole batches. */
const LEAST_USEFUL_OVERLAP = 1.15;
/** The weight of the latest batch in the measured overlap. */
const OVERLAP_WEIGHT = 0.2;
const MOST_BATCH_ROWS = 4096;

/** The parts of a model, as one program of its whole plan. */
export class Pipeline implements RunningProgram {
  readonly pageTokens: number;
  readonly journalRows: number;
  readonly batchRows: number;
  readonly pageBytes: number[] = [];
  readonly stateBytes: number;
  /** How many stages could work at once: the time of all, over that of the slowest. */
  private overlap: number;
  private isInterrupted = false;
  private ownStates = 0;

  constructor(private readonly parts: Parts) {
    const { stages, head } = parts;
    ({ pageTokens: this.pageTokens, journalRows: this.journalRows } = head.program);
    this.batchRows = Math.min(MOST_BATCH_ROWS, head.program.batchRows * (2 * stages.length - 1));
    this.overlap = stages.length;
    const sizes = [...stages.map(({ map, stage }) => ({ map, ...stage.loaded })), { map: head.map, ...head.program }];
    for (const { map, pageBytes } of sizes)
      map.groups.forEach((group, own) => (this.pageBytes[group] = (this.pageBytes.at(group) ?? 0) + pageBytes[own]));
    this.stateBytes = sizes.reduce((total, { stateBytes }) => total + stateBytes, 0);
  }

  /** As `Engine.batchesInFlight`. More would only have the slowest stage read its weights more often. */
  get batchesInFlight(): number {
    return Math.round(this.overlap);
  }

  async run({ entry, timesOperations, ...batch }: NativeBatch): Promise<NativeResult> {
    const { whole, head } = this.parts;
    const chunks = batch.chunks.map(withEvenStates);
    this.isInterrupted = false;
    const slices = sliceBatch(chunks, whole.entries[entry], this.sliceRows(chunks, entry), () => this.newState());
    const runOne = (own: NativeChunk[]): Promise<NativeResult> => {
      if (entry === 'main') return runSlice(this.parts, own, timesOperations).then((result) => this.learnFrom(result));
      const inHead = own.map((chunk) => ({ ...chunk, ...head.map.chunkOf(chunk, entry) }));
      return callAddon(() => head.program.run({ entry, chunks: inHead, timesOperations }));
    };
    return joinResults(slices, await this.runSlices(slices, runOne));
  }

  interrupt(): void {
    this.isInterrupted = true;
  }

  freePages(group: number, pages: Int32Array): void {
    const { stages, head } = this.parts;
    for (const { map, stage } of stages) if (map.groups.includes(group)) stage.free(map.groups.indexOf(group), pages);
    if (head.map.groups.includes(group)) head.program.freePages(head.map.groups.indexOf(group), pages);
  }

  freeStates(states: Int32Array): void {
    this.freeEverywhere(states.map(evenState));
  }

  async addToVariant(variant: number, { lowRanks, steerings }: VariantChanges): Promise<void> {
    const { stages, head } = this.parts;
    // An empty change makes the variant, which every stage must know.
    const isFirst = lowRanks.length + steerings.length === 0;
    const additions = stages.map(async ({ map, stage }) => {
      const own = {
        lowRanks: map.lowRanksOf(lowRanks),
        steerings: steerings.filter((each) => map.layerOf(each) !== undefined),
      };
      if (isFirst || own.lowRanks.length + own.steerings.length > 0) await stage.addToVariant(variant, own);
    });
    await Promise.all([
      ...additions,
      head.program.addToVariant(variant, { lowRanks: head.map.lowRanksOf(lowRanks), steerings: [] }),
    ]);
  }

  async freeVariant(variant: number): Promise<void> {
    const { stages, head } = this.parts;
    await Promise.all([...stages.map(({ stage }) => stage.freeVariant(variant)), head.program.freeVariant(variant)]);
  }

  async dispose(): Promise<void> {
    const { stages, head } = this.parts;
    await Promise.all([...stages.map(({ stage }) => stage.dispose()), head.program.dispose()]);
  }

  private sliceRows(chunks: readonly NativeChunk[], entry: string): number {
    const most = this.parts.head.program.batchRows;
    if (entry !== 'main' || this.overlap < LEAST_USEFUL_OVERLAP) return most;
    const rows = chunks.reduce((total, { tokens }) => total + tokens.length, 0);
    const even = rows / (SLICES_FOR_STAGE * Math.max(1, this.batchesInFlight - 1));
    return Math.min(most, Math.ceil(even / LEAST_SLICE_ROWS) * LEAST_SLICE_ROWS);
  }

  /** Keeps enough slices on their way for every stage and every link. It never settles while one is. */
  private async runSlices(
    slices: readonly Slice[],
    run: (chunks: NativeChunk[]) => Promise<NativeResult>,
  ): Promise<NativeResult[]> {
    const mostAtOnce = 2 * this.parts.stages.length + 1;
    const running: Promise<NativeResult>[] = [];
    try {
      for (const { pieces, spentStates } of slices) {
        if (running.length >= mostAtOnce) await running[running.length - mostAtOnce];
        if (this.isInterrupted) throw new TokenstepError('BUSY', 'The batch gave way to another: run it again.');
        const result = run(pieces.map(({ chunk }) => chunk)).finally(() =>
          this.freeEverywhere(Int32Array.from(spentStates)),
        );
        result.catch(() => undefined); // it is awaited in its turn
        running.push(result);
      }
      const results: NativeResult[] = [];
      for (const result of running) results.push(await result);
      return results;
    } catch (error) {
      await Promise.allSettled(running);
      this.freeEverywhere(Int32Array.from(slices.slice(running.length).flatMap(({ spentStates }) => spentStates)));
      throw error;
    }
  }

  private learnFrom(result: SliceResult): SliceResult {
    const overlap = result.busyMs.reduce((total, ms) => total + ms) / Math.max(...result.busyMs);
    if (overlap >= 1 && overlap <= result.busyMs.length) this.overlap += OVERLAP_WEIGHT * (overlap - this.overlap);
    return result;
  }

  /** The states between the pieces of a chunk have the odd numbers. */
  private newState(): number {
    this.ownStates = (this.ownStates + 1) % (1 << 30);
    return 2 * this.ownStates + 1;
  }

  private freeEverywhere(states: Int32Array): void {
    const { stages, head } = this.parts;
    if (states.length === 0) return;
    for (const { map, stage } of stages) if (map.hasStates) stage.free(undefined, states);
    if (head.map.hasStates) head.program.freeStates(states);
  }
}

function evenState(number: number): number {
  return 2 * number;
}

function withEvenStates(chunk: NativeChunk): NativeChunk {
  if (!chunk.state) return chunk;
  const { from, to } = chunk.state;
  return {
    ...chunk,
    state: { ...chunk.state, from: from === undefined ? undefined : evenState(from), to: evenState(to) },
  };
}
