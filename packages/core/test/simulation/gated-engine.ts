import { TokenstepError } from '@tokenstep/core';
import type { Chunk, Engine, PagedGroup, RowResult } from '@tokenstep/core/authoring';
import type { Dice } from '../../../../test/support/dice';

export const NO_MEMORY = new TokenstepError('OUT_OF_MEMORY', 'An allocation was made to fail.');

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
  /** Ends the batch in flight, if there is one. */
  release?: () => Promise<void>;
  isDisposed = false;
  /** A clock on which a batch takes 4 ms, and 1 more for each row. */
  now = 0;
  interruptions = 0;
  private isInterrupted = false;

  constructor(
    inner: Engine,
    private readonly dice: Dice,
    private readonly failureOdds: number,
  ) {
    const { windows = [], states } = inner;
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
    };
  }

  private hold(batch: readonly Chunk[], run: () => Promise<RowResult[][]>) {
    this.checkFree();
    this.isInterrupted = false;
    this.now += 4 + batch.flatMap(({ tokens }) => tokens).length;
    // An allocation fails before anything is written, or after everything has been.
    const fails = this.dice.oneIn(this.failureOdds);
    const outcome = fails && this.dice.oneIn(2) ? Promise.resolve([]) : (this.note(batch), run());
    const ended = outcome.catch((error: Error) => void this.breaches.push(`the engine failed: ${error.message}`));
    return new Promise<RowResult[][]>((resolve, reject) => {
      this.release = async () => {
        const results = await ended;
        this.release = undefined;
        // An interruption may come too late to have any effect.
        if (this.isInterrupted && this.dice.oneIn(2)) reject(new Error('interrupted'));
        else if (results && !fails) resolve(results);
        else reject(NO_MEMORY);
      };
    });
  }

  private note(batch: readonly Chunk[]) {
    const lists = batch.flatMap(({ pages, copyFrom, windows, position }) =>
      [{ pages, copyFrom, firstPage: 0 }, ...windows].map((list, group) => ({
        names: list.pages.map((page) => `${group} ${page}`),
        source: `${group} ${list.copyFrom}`,
        firstWritten: Math.floor(position / this.engine.pageTokens) - list.firstPage,
      })),
    );
    const listed = lists.flatMap(({ names, source }) => [...names, source]);
    for (const { names, firstWritten } of lists) {
      for (const page of names.slice(firstWritten)) {
        if (listed.indexOf(page) !== listed.lastIndexOf(page)) this.breaches.push(`page ${page} is shared and written`);
      }
      for (const page of names) this.pages.add(page);
    }
    for (const { state } of batch) if (state) this.states.add(state.to);
  }

  private forget<T>(held: Set<T>, numbers: readonly T[]) {
    if (this.isDisposed) this.breaches.push('something was freed after dispose');
    for (const number of numbers) held.delete(number);
  }

  private checkFree() {
    if (this.release || this.isDisposed) this.breaches.push('the engine was called in mid-batch or after dispose');
  }
}
