import type { CacheUsage } from '../../contract/scheduling';
import type { Engine } from '../engine';
import type { Limits } from '../settings';
import type { CacheGroup, MemoryOption } from './cache-group';
import { FullGroup } from './full-group';
import { PrefixIndex, type Prefix } from './prefix-index';
import type { CacheOwner, SequenceCache } from './sequence-cache';
import { StateGroup } from './state-group';
import { WindowGroup } from './window-group';

/** Without attention a text has no end, and the names of its prefixes would be all that grows with it. */
const MOST_PAGES_WITHOUT_ATTENTION = 128;
const DEFAULT_CHECKPOINT_BYTES = 512 << 20;
/** By default there is room for this many checkpoints of a sliding window, however large it is. */
const FEWEST_WINDOW_CHECKPOINTS = 4;

const NO_USAGE: CacheUsage = {
  pages: 0,
  bytes: 0,
  idlePages: 0,
  idleBytes: 0,
  states: 0,
  checkpoints: 0,
  stateBytes: 0,
  preemptions: 0,
};

/** The cache groups of one model, and their sums. */
export class ModelCache implements CacheOwner {
  readonly index = new PrefixIndex();
  readonly sequences = new Set<SequenceCache>();
  readonly groups: readonly CacheGroup[];
  readonly pageTokens: number;
  readonly mostSharedPages: number;
  private preemptions = 0;
  private isClosed = false;

  constructor(
    engine: Engine,
    readonly limits: Limits,
    private readonly onPreempt: () => void,
  ) {
    this.pageTokens = engine.pageTokens;
    this.groups = this.groupsOf(engine);
    this.mostSharedPages = this.pageBytes > 0 ? Infinity : MOST_PAGES_WITHOUT_ATTENTION;
  }

  get idleBytes(): number {
    return this.sum((group) => group.idleBytes);
  }

  /** What one more page of tokens adds to a short sequence. */
  get pageBytes(): number {
    return this.sum((group) => group.pageBytes);
  }

  get usage(): CacheUsage {
    const usage: Record<keyof CacheUsage, number> = { ...NO_USAGE, preemptions: this.preemptions };
    for (const group of this.isClosed ? [] : this.groups) {
      for (const [name, count] of Object.entries(group.usage)) usage[name as keyof CacheUsage] += count;
    }
    return usage;
  }

  /** The longest sequence that fits in `cacheBytes` by itself. */
  get longestSequence(): number {
    const fits = (length: number): boolean => this.bytesFor(length, 'cacheBytes') <= this.limits.cacheBytes;
    if (fits(Infinity)) return Infinity;
    let length = 0;
    for (let pages = 1 << 30; pages > 0; pages >>= 1) {
      if (fits(length + pages * this.pageTokens)) length += pages * this.pageTokens;
    }
    return length;
  }

  /** @param option - Counts only the groups that it bounds. */
  heldBytes(option?: MemoryOption): number {
    return this.sum((group) => group.heldBytes, option);
  }

  /** The most that one sequence holds on its way to a length. */
  bytesFor(length: number, option?: MemoryOption): number {
    return this.sum((group) => group.bytesFor(length), option);
  }

  /** Frees at least this much idle memory, if it has that much, and gives how much it freed. */
  evict(bytes: number, option?: MemoryOption): number {
    const idleBytes = (): number => this.sum((group) => group.idleBytes, option);
    const before = idleBytes();
    for (const group of this.groupsBoundBy(option)) {
      const left = bytes - (before - idleBytes());
      if (left > 0) group.evict(left);
    }
    return before - idleBytes();
  }

  trim(): void {
    for (const group of this.groups) {
      if (group.idleBytes > group.mostIdleBytes) group.evict(group.idleBytes - group.mostIdleBytes);
    }
  }

  /** Evicts idle pages until the KV cache fits in `cacheBytes`. */
  evictToFit(): void {
    const excess = this.sum((group) => group.heldBytes + group.idleBytes, 'cacheBytes') - this.limits.cacheBytes;
    if (excess > 0) this.evict(excess, 'cacheBytes');
  }

  countPreemption(): void {
    this.preemptions++;
    this.onPreempt();
  }

  /** The engine is about to free everything, and must hear no more of single pages and states. */
  close(): void {
    this.isClosed = true;
  }

  private groupsOf(engine: Engine): CacheGroup[] {
    const { pageTokens, index, limits } = this;
    const { windows = [], states } = engine;
    const whileOpen = (free: (ids: number[]) => void) => (ids: number[]) => (this.isClosed ? undefined : free(ids));
    const checkpointingGroups = windows.length + (states ? 1 : 0);
    const checkpointBytes = (least = 0): number =>
      limits.checkpointBytes === undefined
        ? Math.max(least, DEFAULT_CHECKPOINT_BYTES / checkpointingGroups)
        : limits.checkpointBytes / checkpointingGroups;

    const groups: CacheGroup[] = [];
    if (engine.pageBytes > 0) {
      const onFree = whileOpen((pages) => engine.freePages(pages));
      // Without its page, nothing else that is cached for a prefix can be used.
      const onUnlist = (prefix: Prefix): void => groups.forEach((group) => group.forget(prefix));
      const mostIdleBytes = limits.idleCacheBytes;
      const { pageBytes, blocks } = engine;
      groups.push(new FullGroup({ pageTokens, pageBytes, mostIdleBytes, index, blocks, onFree, onUnlist }));
    }
    for (const group of windows) {
      const { window, pageBytes, blocks } = group;
      const onFree = whileOpen((pages) => group.freePages(pages));
      const mostIdleBytes = checkpointBytes(FEWEST_WINDOW_CHECKPOINTS * Math.ceil(window / pageTokens) * pageBytes);
      const settings = { pageTokens, pageBytes, mostIdleBytes, index, blocks, onFree };
      groups.push(new WindowGroup(settings, window, limits.batchRows));
    }
    if (states) {
      const { bytes: stateBytes, journalRows, blocks } = states;
      const onFree = whileOpen((ids) => states.free(ids));
      const mostIdleBytes = checkpointBytes();
      groups.push(new StateGroup({ pageTokens, stateBytes, journalRows, mostIdleBytes, index, blocks, onFree }));
    }
    return groups;
  }

  private groupsBoundBy(option?: MemoryOption): readonly CacheGroup[] {
    return option ? this.groups.filter(({ boundBy }) => boundBy === option) : this.groups;
  }

  private sum(bytesOf: (group: CacheGroup) => number, option?: MemoryOption): number {
    return this.groupsBoundBy(option).reduce((bytes, group) => bytes + bytesOf(group), 0);
  }
}
