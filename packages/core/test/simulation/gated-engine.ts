import { TokenstepError } from '@tokenstep/core';
import type { Chunk, Engine, RowResult } from '@tokenstep/core/authoring';
import type { Dice } from '../../../../test/support/dice';

export const NO_MEMORY = new TokenstepError('OUT_OF_MEMORY', 'An allocation was made to fail.');

/**
 * Stands between core and an engine. It holds each batch until `release`, so that what happens meanwhile repeats from a
 * seed; fails some; and keeps its own list of what the engine has allocated.
 */
export class GatedEngine {
  readonly engine: Engine;
  readonly pages = new Set<number>();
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
    const { runGreedy, states } = inner;
    this.engine = {
      ...inner,
      run: (batch) => this.hold(batch, () => inner.run(batch)),
      runGreedy: runGreedy && ((batch, ...rest) => this.hold(batch, () => runGreedy(batch, ...rest))),
      interrupt: () => (this.interruptions++, (this.isInterrupted = true)),
      freePages: (pages) => (this.forget(this.pages, pages), inner.freePages(pages)),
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
    const listed = batch.flatMap(({ pages, copyFrom }) => [...pages, copyFrom]);
    for (const { pages, position, state } of batch) {
      for (const page of pages.slice(Math.floor(position / this.engine.pageTokens))) {
        if (listed.indexOf(page) !== listed.lastIndexOf(page)) this.breaches.push(`page ${page} is shared and written`);
      }
      for (const page of pages) this.pages.add(page);
      if (state) this.states.add(state.to);
    }
  }

  private forget(held: Set<number>, numbers: readonly number[]) {
    if (this.isDisposed) this.breaches.push('something was freed after dispose');
    for (const number of numbers) held.delete(number);
  }

  private checkFree() {
    if (this.release || this.isDisposed) this.breaches.push('the engine was called in mid-batch or after dispose');
  }
}
