import type { Limits } from './settings';

/** A recurrent state. One chunk writes it, and it never changes. */
export interface State {
  /** The number by which the engine knows it. */
  readonly id: number;
  /** The length of the text that it has absorbed. A journal takes it further. */
  readonly first: number;
  readonly holds: Set<Hold>;
}

/** A claim on a state, by a sequence or by the prefix cache. */
export interface Hold {
  readonly state: State;
  /** How far the state's journal agrees with the holder's tokens. */
  last: number;
  /** Without a pinned hold, a state is only a checkpoint, and may be evicted. */
  isPinned: boolean;
}

/** False once a hold has been dropped, or its state evicted. */
export function isLive(hold?: Hold): hold is Hold {
  return hold?.state.holds.has(hold) ?? false;
}

/** Hands out state numbers, and keeps the checkpoints within their budget. The engine owns the memory. */
export class StatePool {
  private made = 0;
  private readonly unused: number[] = [];
  /** Longest unpinned first. */
  private readonly unpinned = new Set<State>();

  constructor(
    readonly stateBytes: number,
    readonly journalRows: number,
    readonly limits: Pick<Limits, 'liveStates' | 'checkpoints'>,
    private readonly onFree: (states: number[]) => void,
  ) {}

  get checkpoints(): number {
    return this.unpinned.size;
  }

  get pinnedStates(): number {
    return this.made - this.unused.length - this.unpinned.size;
  }

  /** Whether one more pinned state would pass their budget. */
  get isFull(): boolean {
    return this.pinnedStates >= this.limits.liveStates;
  }

  /** A pinned hold on a new state. */
  allocate(first: number, last: number): Hold {
    return this.hold({ id: this.unused.pop() ?? this.made++, first, holds: new Set() }, last, true);
  }

  hold(state: State, last: number, isPinned = false): Hold {
    const hold = { state, last, isPinned };
    state.holds.add(hold);
    this.classify(state);
    return hold;
  }

  pin(hold: Hold, isPinned: boolean): void {
    hold.isPinned = isPinned;
    this.classify(hold.state);
  }

  drop(hold?: Hold): void {
    if (hold?.state.holds.delete(hold)) this.classify(hold.state);
  }

  /** Evicts checkpoints down to the budget. It is a step of its own, so that pins can be moved first. */
  trim(most = this.limits.checkpoints): void {
    for (const state of this.unpinned) {
      if (this.unpinned.size <= most) return;
      state.holds.clear();
      this.classify(state);
    }
  }

  private classify(state: State): void {
    const holds = [...state.holds];
    if (holds.length === 0 || holds.some((hold) => hold.isPinned)) this.unpinned.delete(state);
    else this.unpinned.add(state);
    if (holds.length > 0) return;
    this.unused.push(state.id);
    this.onFree([state.id]);
  }
}
