import type { SharedBudget } from './cache/budget';
import type { MemoryOption } from './cache/cache-group';
import type { ModelCache } from './cache/model-cache';
import type { SequenceCache } from './cache/sequence-cache';
import { byRank } from './rank';

/** A sequence that had no rows in this many batches is not in the middle of a generation. */
const IDLE_BATCHES = 8;

/** `'wait'`: sequences of a higher rank hold the memory. `'never'`: there is not that much memory at all. */
export type Fit = 'now' | 'wait' | 'never';

/** Rows that a sequence has yet to evaluate. */
export interface Demand {
  readonly cache: SequenceCache;
  readonly rows: number;
}

/** What a step must leave free for sequences of a higher rank. */
export interface Headroom {
  readonly prefills: readonly Demand[];
  /** A page for each of this many sequences. */
  readonly pages: number;
}

/** One bound on the memory that sequences hold. */
interface Bound {
  /** The option that sets it, or undefined for the budget that covers every group. */
  readonly option?: MemoryOption;
  readonly freeBytes: () => number;
  /** The sequences that it covers. */
  readonly sequences: () => SequenceCache[];
  /** Whether it binds even a sequence to which all others have yielded. */
  readonly isStrict: boolean;
}

/** Makes room for the steps of one batch, by taking the cache of other sequences away. */
export class Preemption {
  private readonly bounds: readonly Bound[];

  /** @param waiting - This model's sequences that the batch is being planned for. */
  constructor(
    private readonly model: ModelCache,
    private readonly budget: SharedBudget,
    private readonly waiting: ReadonlySet<SequenceCache>,
  ) {
    const ownBound = (option: MemoryOption, isStrict: boolean): Bound => ({
      option,
      freeBytes: () => model.limits[option] - model.heldBytes(option),
      sequences: () => [...model.sequences],
      isStrict,
    });
    const sharedBound: Bound = {
      freeBytes: () => budget.freeBytes,
      sequences: () => budget.caches.flatMap(({ sequences }) => [...sequences]),
      isStrict: false,
    };
    this.bounds = [ownBound('cacheBytes', true), ownBound('liveStateBytes', false), sharedBound];
  }

  /** Frees memory for all that is left of a step, if it can. */
  makeRoom(demand: Demand, headroom: Headroom): Fit {
    if (this.model.bytesFor(demand.cache.length + demand.rows) > this.budget.mostBytes) return 'never';
    return this.bounds.every((bound) => this.fitWithin(bound, demand, headroom)) ? 'now' : 'wait';
  }

  /** Whether all of these could repeat their steps, with a spare state each, while nobody yields. */
  hasRoomToRepeat(caches: readonly SequenceCache[], steps: number): boolean {
    const needs = (cache: SequenceCache, { option }: Bound): number =>
      cache.bytesNeeded(steps, option) + (option === 'cacheBytes' ? 0 : cache.bytesNeeded(steps, 'liveStateBytes'));
    return this.bounds.every(
      (bound) => caches.reduce((bytes, cache) => bytes + needs(cache, bound), 0) <= bound.freeBytes(),
    );
  }

  private fitWithin(bound: Bound, demand: Demand, headroom: Headroom): boolean {
    const { option } = bound;
    const growth = option === 'liveStateBytes' ? 0 : headroom.pages * this.model.pageBytes;
    // A preemption may also end the sharing of a page, and so the need to copy it.
    const shortage = (): number =>
      [demand, ...headroom.prefills].reduce((bytes, { cache, rows }) => bytes + cache.bytesNeeded(rows, option), 0) +
      growth -
      bound.freeBytes();
    if (shortage() <= 0) return true;

    const { cache } = demand;
    const sequences = bound.sequences();
    const victims = this.victimsAmong(sequences, cache);
    const rivals = sequences.filter(({ rank }) => rank.arrival !== cache.rank.arrival);
    const mayExceed = !bound.isStrict && rivals.every((rival) => victims.includes(rival));
    // Nobody loses a cache for a step that would still not fit.
    const theirBytes = victims.reduce((bytes, victim) => bytes + victim.heldBytes(option), 0);
    if (theirBytes < shortage() && !mayExceed) return false;
    for (const victim of victims) {
      // A sequence and the fork that drafts for it exceed a bound together, and do not evict each other.
      if (bound.isStrict || rivals.includes(victim)) victim.preempt();
      if (shortage() <= 0) return true;
    }
    return mayExceed;
  }

  /**
   * Who must yield to a sequence: idle ones, and then those of the lowest rank. An active sequence yields only to one
   * that outranks it, so two never take turns to evict each other.
   */
  private victimsAmong(sequences: readonly SequenceCache[], cache: SequenceCache): SequenceCache[] {
    const mustYield = (other: SequenceCache): boolean => this.isIdle(other) || cache.rank.outranks(other.rank);
    return sequences
      .filter((other) => other !== cache && !other.rank.isInBatch && mustYield(other))
      .sort((a, b) => Number(this.isIdle(b)) - Number(this.isIdle(a)) || byRank(b.rank, a.rank));
  }

  private isIdle(cache: SequenceCache): boolean {
    const isWaiting = cache.owner === this.model ? this.waiting.has(cache) : cache.rank.isQueued;
    return !isWaiting && this.budget.batches - cache.rank.lastBatch > IDLE_BATCHES;
  }
}
