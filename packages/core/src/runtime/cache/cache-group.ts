// The interface behind which each kind of cache hides its rules. `SequenceCache` coordinates the groups of a model, and
// knows none of those rules.
import type { CacheUsage } from '../../contract/scheduling';
import type { ChunkState, WindowPages } from '../engine';
import type { Prefix } from './prefix-index';

/** The options that bound the memory which sequences hold. */
export type MemoryOption = 'cacheBytes' | 'liveStateBytes';

/** One cache group of a model. The engine owns the memory, and a group keeps the books of its numbers. */
export interface CacheGroup {
  readonly boundBy: MemoryOption;
  /** What one more page of tokens adds to a short sequence. */
  readonly pageBytes: number;
  /** The memory that sequences need in order to go on. */
  readonly heldBytes: number;
  /** The memory that is kept only in case it is wanted again: cached prefixes, and checkpoints. */
  readonly idleBytes: number;
  readonly mostIdleBytes: number;
  /** Its share of a model's `cacheUsage`. */
  readonly usage: Partial<CacheUsage>;
  /** The most that one sequence holds on its way to a length. */
  bytesFor(length: number): number;
  /** The part of an empty sequence. */
  open(): SequencePart;
  /** Frees at least this much idle memory, if it has that much, beginning with what has been idle for longest. */
  evict(bytes: number): void;
  /** Drops what it has cached for a prefix, since another group has lost its share of that prefix. */
  forget(prefix: Prefix): void;
}

/** What one sequence has in one group. */
export interface SequencePart {
  /** What it holds, whether or not it shares that with others. */
  readonly heldBytes: number;
  /** Another sequence's part, with the same contents. A chunk that is in flight is no part of it. */
  fork(): SequencePart;
  /** Goes back to `length`, or to the nearest earlier length from which it can go on, and gives that length. */
  cutTo(length: number): number;

  /**
   * How many of `prefixes` it could go on from, with the help of the prefix cache.
   *
   * @param prefixes - One for each page from position 0. The first `ownPages` are pages that it has already filled.
   */
  reusablePages(prefixes: readonly Prefix[], ownPages: number): number;
  /** Goes on from the last of `prefixes`, all of which `reusablePages` has just allowed. */
  reuse(prefixes: readonly Prefix[], ownPages: number, step: StepExtent): void;

  /** How much more it will hold at once, at most, if this many rows follow. */
  bytesNeeded(rows: number): number;
  /** Whether such a chunk is of use to the prefix cache only if it ends with a page. */
  needsPageEnd(rows: number, kind: ChunkKind): boolean;
  /** Makes room for the next rows, and writes where it is into their chunk. `settle` or `abandon` follows. */
  reserve(chunk: ChunkCaches, rows: number, kind: ChunkKind): void;
  /** Takes in the rows that were reserved, as far as they ran, and offers the prefix cache what they completed. */
  settle(outcome: ChunkOutcome): void;
  /** Gives back what was reserved for a chunk that failed. */
  abandon(): void;

  /** Its pages or states, with those of its checkpoints, in order. Its length is the end of a page. */
  holdBlocks(): HeldBlock[];
  /** Allocates the blocks of a saved cache. Undefined if it could not go on from `length` with blocks in those places. */
  restore(places: readonly BlockPlace[], length: number): Restoration | undefined;
}

/** The positions that a page holds, or for a state those of its journal. */
export interface BlockPlace {
  readonly first: number;
  readonly end: number;
}

/** A page or a state that nothing frees or changes until it is released. */
export interface HeldBlock extends BlockPlace {
  readonly bytes: number;
  read(): Promise<Uint8Array>;
  write(bytes: Uint8Array): Promise<void>;
  release(): void;
}

/** New blocks, which must be released whether or not they are adopted. */
export interface Restoration {
  readonly blocks: readonly HeldBlock[];
  /** Makes them the contents of the part, which is empty. They have all been written. */
  adopt(): void;
}

/** The main entry's rows at once, its rows in the steps of a batch that repeats, or the rows of another entry. */
export type ChunkKind = 'plain' | 'repeating' | 'other entry';

/** The members of a chunk that say where its caches are. */
export interface ChunkCaches {
  pages: readonly number[];
  copyFrom?: number;
  windows: WindowPages[];
  state?: ChunkState;
}

/** The step that a chunk belongs to. */
export interface StepExtent {
  /** The length before it. */
  readonly committed: number;
  /** How many tokens it was given. */
  readonly rows: number;
}

/** Where a chunk has left its sequence. */
export interface ChunkOutcome {
  readonly length: number;
  readonly step: StepExtent;
  /** The prefix that ends with each full page. It is empty for a sequence that shares none. */
  readonly prefixes: readonly Prefix[];
  /** How many of those there were before the chunk. */
  readonly earlierPrefixes: number;
  /** Where the step's tokens begin to differ from those in the prefix cache, or 0 if they had nothing in common. */
  readonly divergence: number;
}
