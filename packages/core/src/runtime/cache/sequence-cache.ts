import type { Rank } from '../rank';
import type {
  BlockPlace,
  CacheGroup,
  ChunkCaches,
  ChunkKind,
  HeldBlock,
  MemoryOption,
  Restoration,
  SequencePart,
  StepExtent,
} from './cache-group';
import { PrefixChain, type PrefixSettings, type TokenRange } from './prefix-chain';

/** What the cache of a sequence needs of its model's. */
export interface CacheOwner extends PrefixSettings {
  readonly groups: readonly CacheGroup[];
  /** The sequences that have anything cached. */
  readonly sequences: Set<SequenceCache>;
  /** Evicts what is idle beyond each group's limit. */
  trim(): void;
  countPreemption(): void;
}

/**
 * The cache of one sequence: its part of each group, all at the same length. It may always be cut short, since the next
 * step computes what is missing.
 */
export class SequenceCache {
  /** The positions that it holds. */
  length = 0;
  /** Where the step in progress begins to differ from the tokens in the prefix cache. */
  private divergence = 0;

  private constructor(
    readonly owner: CacheOwner,
    readonly rank: Rank,
    /** The variant of the model that it is computed with. */
    readonly variant: number | undefined,
    private readonly chain: PrefixChain,
    private readonly parts: readonly SequencePart[],
  ) {}

  /** @param cacheKey - The partition of the prefix cache, or undefined for a sequence that shares nothing. */
  static open(owner: CacheOwner, rank: Rank, cacheKey: string | undefined, variant?: number): SequenceCache {
    const parts = owner.groups.map((group) => group.open());
    return new SequenceCache(owner, rank, variant, new PrefixChain(owner, cacheKey), parts);
  }

  /** For rows of an entry that keeps nothing. */
  static none(owner: CacheOwner, rank: Rank, variant?: number): SequenceCache {
    return new SequenceCache(owner, rank, variant, new PrefixChain(owner, undefined), []);
  }

  /** Another sequence's cache, which shares at most `length` positions with this one. */
  fork(length: number, rank: Rank, cacheKey: string | undefined): SequenceCache {
    const parts = this.parts.map((part) => part.fork());
    const fork = new SequenceCache(this.owner, rank, this.variant, this.chain.fork(cacheKey), parts);
    fork.length = this.length;
    fork.truncate(length);
    return fork;
  }

  /** Goes back to `limit`, or further, to the nearest length from which every group can go on. */
  truncate(limit: number): void {
    const length = lowestAgreed(Math.min(limit, this.length), this.parts, (part, wanted) => part.cutTo(wanted));
    this.chain.cutTo(length);
    this.divergence = 0;
    this.setLength(length);
  }

  preempt(): void {
    this.truncate(0);
    this.owner.countPreemption();
  }

  /** The key of the next page to fill, if the prefix cache could supply it without passing `limit`. */
  nextKey(tokens: TokenRange, limit: number): string | undefined {
    return this.chain.nextKey(this.length, tokens, limit);
  }

  /** Takes as much as every group has in the prefix cache for the positions below `limit`. */
  reusePrefix(tokens: TokenRange, limit: number, step: StepExtent): void {
    const ownPages = this.chain.prefixes.length;
    const found = this.chain.lookUp(this.length, tokens, limit);
    if (found.length === ownPages) return;
    this.divergence = found.length * this.owner.pageTokens;

    const pages = lowestAgreed(found.length, this.parts, (part, count) =>
      count > ownPages ? part.reusablePages(found.slice(0, count), ownPages) : count,
    );
    if (pages <= ownPages) return;
    this.chain.set(found.slice(0, pages));
    for (const part of this.parts) part.reuse(this.chain.prefixes, ownPages, step);
    this.setLength(pages * this.owner.pageTokens);
  }

  /**
   * How many of `rows` to take as one chunk. If a group asks for it, the chunk stops at the end of a page: where its
   * tokens diverge from the prefix cache, or else the last one up to `limit`.
   */
  chunkRows(rows: number, limit: number): number {
    if (!this.parts.some((part) => part.needsPageEnd(rows, 'plain'))) return rows;
    const { length, owner } = this;
    const furthest = Math.min(length + rows, limit, this.divergence > length ? this.divergence : Infinity);
    const pages = Math.floor(furthest / owner.pageTokens);
    const pageEnd = pages * owner.pageTokens;
    return pageEnd > length && pages <= this.chain.mostPages ? pageEnd - length : rows;
  }

  /** How many steps a batch that repeats may take from here: to the end of the page, if a group asks for that. */
  get mostRepeats(): number {
    const { pageTokens } = this.owner;
    const rows = pageTokens - (this.length % pageTokens);
    const isCacheable = this.length + rows <= this.chain.mostPages * pageTokens;
    return isCacheable && this.parts.some((part) => part.needsPageEnd(rows, 'repeating')) ? rows : Infinity;
  }

  /** @param option - Counts only the groups that it bounds. */
  heldBytes(option?: MemoryOption): number {
    return this.sum(option, (part) => part.heldBytes);
  }

  /** How much more it will hold at once, at most, if this many rows follow. */
  bytesNeeded(rows: number, option?: MemoryOption): number {
    return this.sum(option, (part) => part.bytesNeeded(rows));
  }

  /** Makes room to write more positions, until `settle` or `abandon`. */
  reserve(rows: number, kind: ChunkKind): ChunkCaches {
    const chunk: ChunkCaches = { pages: [], windows: [] };
    for (const part of this.parts) part.reserve(chunk, rows, kind);
    this.owner.sequences.add(this);
    this.rank.isInBatch = true;
    return chunk;
  }

  /**
   * Ends a reservation of which `rows` were written.
   *
   * @param tokens - Undefined for rows that no other sequence could use.
   */
  settle(rows: number, step: StepExtent, tokens: TokenRange | undefined): void {
    const length = this.length + rows;
    const earlierPrefixes = this.chain.prefixes.length;
    if (tokens) this.chain.extendTo(length, tokens);
    const outcome = { length, step, prefixes: this.chain.prefixes, earlierPrefixes, divergence: this.divergence };
    for (const part of this.parts) part.settle(outcome);
    this.rank.isInBatch = false;
    this.setLength(length);
  }

  /** Ends a reservation whose chunk failed. */
  abandon(): void {
    for (const part of this.parts) part.abandon();
    this.rank.isInBatch = false;
    this.setLength(this.length);
  }

  /** The blocks of each group, for a cache that is being saved. */
  holdBlocks(): HeldBlock[][] {
    return this.parts.map((part) => part.holdBlocks());
  }

  /** Allocates the blocks of a saved cache, unless they do not suit its groups. Adopting them replaces all that it has. */
  restore(groups: readonly (readonly BlockPlace[])[], length: number): Restoration | undefined {
    if (groups.length !== this.parts.length) return undefined;
    const restorations = this.parts.flatMap((part, index) => part.restore(groups[index], length) ?? []);
    const blocks = restorations.flatMap((restoration) => restoration.blocks);
    if (restorations.length < groups.length) {
      for (const block of blocks) block.release();
      return undefined;
    }
    const adopt = (): void => {
      this.truncate(0);
      for (const restoration of restorations) restoration.adopt();
      this.setLength(length);
    };
    return { blocks, adopt };
  }

  private setLength(length: number): void {
    this.length = length;
    if (length > 0) this.owner.sequences.add(this);
    else this.owner.sequences.delete(this);
    this.owner.trim();
  }

  private sum(option: MemoryOption | undefined, bytesOf: (part: SequencePart) => number): number {
    const counts = (index: number): boolean => option === undefined || this.owner.groups[index].boundBy === option;
    return this.parts.reduce((bytes, part, index) => bytes + (counts(index) ? bytesOf(part) : 0), 0);
  }
}

/** Lets each part lower a number in turn, until none lowers it further. */
function lowestAgreed(
  start: number,
  parts: readonly SequencePart[],
  lower: (part: SequencePart, value: number) => number,
): number {
  let [before, after] = [Infinity, start];
  while (after < before) {
    before = after;
    for (const part of parts) after = lower(part, after);
  }
  return after;
}
