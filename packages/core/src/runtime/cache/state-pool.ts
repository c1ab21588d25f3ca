/** A recurrent state. One chunk writes it, and it never changes. */
export interface State {
  /** The number by which the engine knows it. */
  readonly id: number;
  /** The length of the text that it has absorbed. A journal takes it further. */
  first: number;
  readonly holds: Set<Hold>;
}

/** A claim on a state, by a sequence or by the prefix cache. */
export interface Hold {
  readonly state: State;
  /** How far the state's journal agrees with the holder's tokens. */
  last: number;
  /** Without a pinned hold, a state is only a checkpoint, and may be evicted. */
  isPinned: boolean;
  /** Told when it is dropped, or its state evicted. */
  onDrop?: () => void;
}

/** False once a hold has been dropped, or its state evicted. */
export function isLive(hold?: Hold): hold is Hold {
  return hold?.state.holds.has(hold) ?? false;
}

/** Hands out state numbers, and frees a state when its last hold is dropped. */
export class StatePool {
  private made = 0;
  private readonly unusedIds: number[] = [];
  /** Longest unpinned first. */
  private readonly unpinned = new Set<State>();

  /** @param onFree - Tells the engine. */
  constructor(private readonly onFree: (states: number[]) => void) {}

  get checkpoints(): number {
    return this.unpinned.size;
  }

  get pinnedStates(): number {
    return this.made - this.unusedIds.length - this.unpinned.size;
  }

  /** A pinned hold on a new state. */
  allocate(first: number, last: number): Hold {
    return this.hold({ id: this.unusedIds.pop() ?? this.made++, first, holds: new Set() }, last, true);
  }

  hold(state: State, last: number, isPinned = false): Hold {
    const hold = { state, last, isPinned };
    state.holds.add(hold);
    this.review(state);
    return hold;
  }

  pin(hold: Hold, isPinned: boolean): void {
    hold.isPinned = isPinned;
    this.review(hold.state);
  }

  drop(hold?: Hold): void {
    if (!hold?.state.holds.delete(hold)) return;
    this.review(hold.state);
    hold.onDrop?.();
  }

  /** Evicts the checkpoints that have been unpinned for longest. */
  evict(count: number): void {
    for (const state of [...this.unpinned].slice(0, count)) {
      for (const hold of state.holds) this.drop(hold);
    }
  }

  private review(state: State): void {
    const holds = [...state.holds];
    if (holds.length === 0 || holds.some((hold) => hold.isPinned)) this.unpinned.delete(state);
    else this.unpinned.add(state);
    if (holds.length > 0) return;
    this.unusedIds.push(state.id);
    this.onFree([state.id]);
  }
}
