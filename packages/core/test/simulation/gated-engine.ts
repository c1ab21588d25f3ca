import { TokenstepError } from '@tokenstep/core';
import type { Chunk, Engine, PagedGroup, RowResult } from '@tokenstep/core/authoring';
import type { Dice } from '../../../../test/support/dice';

export const NO_MEMORY = new TokenstepError('OUT_OF_MEMORY', 'An allocation was made to fail.');

interface InFlight {
  /** Its pages and states. */
  readonly uses: ReadonlySet<string | number | undefined>;
  readonly release: () => Promise<void>;
}

/**
 * Stands between core and an engine. It holds each batch until `release`, so that what happens meanwhile repeats from a
 * seed; fails some; and keeps its own list of what the engine has allocated.
 */
export class GatedEngine {
  readonly engine: Engine;
  /** Each as its group and its number. */
  readonly pages = new Set<string>();
  readonly states = new Set<number>();
  /** What core did that an engine may assume it never does. */
  readonly breaches: string[] = [];
  isDisposed = false;
  /** A clock on which a batch takes 4 ms, and 1 more for each row. */
  now = 0;
  interruptions = 0;
  /** How many batches began while another was in flight. */
  overlaps = 0;
  losses = 0;
  private readonly inFlight = new Set<InFlight>();
  private isInterrupted = false;

  constructor(
    inner: Engine,
    private readonly dice: Dice,
    private readonly failureOdds: number,
  ) {
    const { windows = [], states } = inner;
    const batchesInFlight = dice.pick([1, 1, 3]);
    const watched = <Group extends PagedGroup>(group: Group, index: number): Group => ({
      ...group,
      freePages: (pages) => (
        this.forget(
          this.pages,
          pages.map((page) => `${index} ${page}`),
        ),
        group.freePages(pages)
      ),
    });
    this.engine = {
      ...watched(inner, 0),
      windows: windows.map((group, index) => watched(group, index + 1)),
      run: (batch, _, repeat) => this.hold(batch, () => inner.run(batch, undefined, repeat)),
      interrupt: () => (this.interruptions++, (this.isInterrupted = true)),
      states: states && { ...states, free: (ids) => (this.forget(this.states, ids), states.free(ids)) },
      recycle: (logits) => inner.recycle?.(logits.fill(NaN)),
      dispose: () => (this.checkFree(), (this.isDisposed = true), inner.dispose()),
      batchesInFlight,
    };
    Object.defineProperty(this.engine, 'cacheLosses', { get: () => this.losses });
  }

  /** Ends one of the batches in flight, if there is any. */
  get release() {
    return this.inFlight.size > 0 ? () => this.dice.pick([...this.inFlight]).release() : undefined;
  }

  /** From now on, it is a breach to read what was written before. */
  loseCache() {
    this.losses++;
    this.pages.clear();
    this.states.clear();
  }

  private hold(batch: readonly Chunk[], run: () => Promise<RowResult[][]>) {
    this.checkFree(this.engine.batchesInFlight);
    this.overlaps += Number(this.inFlight.size > 0);
    const { losses } = this;
    this.isInterrupted = false;
    this.now += 4 + batch.flatMap(({ tokens }) => tokens).length;
    // An allocation fails before anything is written, or after everything has been.
    const fails = this.dice.oneIn(this.failureOdds);
    const outcome = fails && this.dice.oneIn(2) ? Promise.resolve([]) : (this.note(batch), run());
    const ended = outcome.catch((error: Error) => void this.breaches.push(`the engine failed: ${error.message}`));
    return new Promise<RowResult[][]>((resolve, reject) => {
      const release = async () => {
        const results = await ended;
        this.inFlight.delete(inFlight);
        // An interruption may come too late to have any effect.
        if (this.isInterrupted && this.dice.oneIn(2)) reject(new Error('interrupted'));
        else if (this.losses > losses && this.dice.oneIn(2)) reject(new Error('lost'));
        else if (results && !fails) resolve(results);
        else reject(NO_MEMORY);
      };
      const pages = this.listsOf(batch).flatMap(({ names, source }) => [...names, source]);
      const inFlight = {
        uses: new Set([...pages, ...batch.flatMap(({ state }) => [state?.from, state?.to])]),
        release,
      };
      this.inFlight.add(inFlight);
    });
  }

  private listsOf(batch: readonly Chunk[]) {
    return batch.flatMap(({ pages, copyFrom, windows, position }) =>
      [{ pages, copyFrom, firstPage: 0 }, ...windows].map((list, group) => ({
        names: list.pages.map((page) => `${group} ${page}`),
        source: `${group} ${list.copyFrom}`,
        firstWritten: Math.floor(position / this.engine.pageTokens) - list.firstPage,
      })),
    );
  }

  private note(batch: readonly Chunk[]) {
    const lists = this.listsOf(batch);
    const listed = lists.flatMap(({ names, source }) => [...names, source]);
    for (const { names, firstWritten } of lists) {
      for (const page of names.slice(firstWritten)) {
        if (listed.indexOf(page) !== listed.lastIndexOf(page)) this.breaches.push(`page ${page} is shared and written`);
      }
      if (!names.slice(0, firstWritten).every((page) => this.pages.has(page)))
        this.breaches.push('a lost page is read');
      for (const page of names) this.pages.add(page);
    }
    for (const { state } of batch) {
      if (state?.from !== undefined && !this.states.has(state.from)) this.breaches.push('a lost state is read');
      for (const written of [state?.to, state?.spare]) if (written !== undefined) this.states.add(written);
    }
  }

  private forget<T extends string | number>(held: Set<T>, numbers: readonly T[]) {
    if (this.isDisposed) this.breaches.push('something was freed after dispose');
    const isInUse = (number: T) => [...this.inFlight].some(({ uses }) => uses.has(number));
    if (numbers.some(isInUse)) this.breaches.push('something was freed while a batch used it');
    for (const number of numbers) held.delete(number);
  }

  private checkFree(most = 1) {
    if (this.inFlight.size >= most || this.isDisposed)
      this.breaches.push('the engine was called in mid-batch or after dispose');
  }
}
