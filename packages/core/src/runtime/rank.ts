/** Where a sequence stands in the contest for rows and for memory. */
export class Rank {
  /** The last batch in which it had rows. */
  lastBatch = -Infinity;
  /** Whether it has a step in the queue. */
  isQueued = false;
  /** Whether a chunk of that step is in a batch, so that its cache cannot be taken away. */
  isInBatch = false;

  /** @param arrival - Lower for an older sequence. A fork that drafts for a sequence has the same as that one. */
  constructor(
    readonly priority: number,
    readonly arrival: number,
  ) {}

  outranks(other: Rank): boolean {
    return byRank(this, other) < 0;
  }
}

/** The higher priority first, and then the older. */
export function byRank(a: Rank, b: Rank): number {
  return b.priority - a.priority || a.arrival - b.arrival;
}
