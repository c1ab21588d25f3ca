import type { ChunkState } from './engine';
import { isLive, type Hold, type StatePool } from './state-pool';

/** Checkpoints closer than this are not worth their memory, unless the sequence keeps missing them. */
const CHECKPOINT_ROWS = 64;

/**
 * The recurrent states of one sequence, oldest first. The last is where it goes on from. The others are checkpoints,
 * which thin out with age: going back `d` rows evaluates at most `d` again, or {@link CHECKPOINT_ROWS}.
 */
export class StateTrail {
  private holds: Hold[] = [];
  /** The state that the chunk in flight writes. */
  private pending?: Hold;
  /** How often it went back a few rows and found no state there, as a draft model does after every wrong guess. */
  private nearMisses = 0;

  constructor(readonly pool: StatePool) {}

  /** The length that it goes on from. */
  get length(): number {
    return this.tip?.last ?? 0;
  }

  get tip(): Hold | undefined {
    return this.holds.at(-1);
  }

  copy(): StateTrail {
    const trail = new StateTrail(this.pool);
    trail.holds = this.holds.filter(isLive).map(({ state, last }) => this.pool.hold(state, last, true));
    return trail;
  }

  /** Goes back to `length`, or to the nearest checkpoint before it. */
  cutTo(length: number): void {
    const distance = this.length - length;
    for (const hold of this.holds) {
      if (hold.state.first > length || length === 0) this.pool.drop(hold);
      hold.last = Math.min(hold.last, length);
    }
    this.arrange(Infinity);
    if (this.length < length && distance > 0 && distance <= this.pool.journalRows) this.nearMisses++;
  }

  /** Goes on from a state in the prefix cache. */
  adopt({ state, last }: Hold, committed: number): void {
    this.holds.push(this.pool.hold(state, last, true));
    this.arrange(committed);
  }

  /** The states of a chunk of `rows`. The one that it writes is held until `settle` or `abandon`. */
  reserve(rows: number, mayJournal: boolean): ChunkState {
    const { tip, length } = this;
    const journal = mayJournal && rows <= this.pool.journalRows;
    this.pending = this.pool.allocate(journal ? length : length + rows, length + rows);
    return { from: tip?.state.id, replay: length - (tip?.state.first ?? 0), to: this.pending.state.id, journal };
  }

  settle(committed: number): void {
    if (this.pending) this.holds.push(this.pending);
    this.pending = undefined;
    this.arrange(committed);
  }

  abandon(): void {
    this.pool.drop(this.pending);
    this.pending = undefined;
  }

  /** Pins the last state, and those that a short commit or a failure would go back to. Then thins the others. */
  private arrange(committed: number): void {
    const { pool } = this;
    const holds = this.holds.filter(isLive);
    const end = holds.at(-1)?.last ?? 0;
    let next = Infinity;
    for (const [index, hold] of [...holds.entries()].reverse()) {
      const isNeeded = next === Infinity || (next > committed && hold.state.first <= committed + pool.journalRows);
      const gap = next - (index > 0 ? holds[index - 1].last : 0);
      if (!isNeeded && gap <= Math.max(this.nearMisses > 1 ? 1 : CHECKPOINT_ROWS, end - next)) {
        pool.drop(hold);
      } else {
        pool.pin(hold, isNeeded);
        next = hold.state.first;
      }
    }
    pool.trim();
    this.holds = holds.filter(isLive);
  }
}
