import type { SharedBudget } from './cache-budget';
import type { PageTable } from './page-table';
import { PrefixIndex } from './prefix-index';
import type { Limits } from './settings';
import type { StatePool } from './state-pool';

interface PoolSettings {
  readonly pageTokens: number;
  readonly pageBytes: number;
  readonly limits: Pick<Limits, 'pages' | 'idlePages' | 'tablePages'>;
  readonly budget: SharedBudget;
  readonly states?: StatePool;
  readonly onFree: (pages: number[]) => void;
  /** Told when one of its sequences loses its cache to another. */
  readonly onPreempt: () => void;
}

/**
 * Hands out page numbers and counts their holders. The engine owns the memory behind them. A page that loses its last
 * holder is freed, or stays idle if the prefix index lists it.
 */
export class PagePool {
  readonly index = new PrefixIndex();
  /** The tables that hold any pages. */
  readonly tables = new Set<PageTable>();
  private readonly holders: number[] = [];
  private readonly unused: number[] = [];
  /** Longest idle first. */
  private readonly idle = new Set<number>();

  readonly pageTokens: number;
  readonly limits: PoolSettings['limits'];
  readonly budget: SharedBudget;
  readonly states?: StatePool;
  readonly onPreempt: () => void;
  private readonly pageBytes: number;
  private readonly onFree: (pages: number[]) => void;

  constructor(settings: PoolSettings) {
    this.pageTokens = settings.pageTokens;
    this.pageBytes = settings.pageBytes;
    this.limits = settings.limits;
    this.budget = settings.budget;
    this.states = settings.states;
    this.onPreempt = settings.onPreempt;
    this.onFree = settings.onFree;
  }

  get idlePages(): number {
    return this.idle.size;
  }

  get heldPages(): number {
    return this.holders.length - this.unused.length - this.idle.size;
  }

  /** How many pages `allocate` can give, since it evicts idle ones. */
  get freePages(): number {
    return this.limits.pages - this.heldPages;
  }

  /** The memory of the pages and states that sequences hold. */
  get heldBytes(): number {
    return this.heldPages * this.pageBytes + (this.states ? this.states.pinnedStates * this.states.stateBytes : 0);
  }

  /** The memory of the idle pages and the checkpoints. */
  get idleBytes(): number {
    return this.idlePages * this.pageBytes + (this.states ? this.states.checkpoints * this.states.stateBytes : 0);
  }

  /** The memory of some pages, and of one state if the model has them. */
  bytesOf(pages: number): number {
    return pages * this.pageBytes + (this.states?.stateBytes ?? 0);
  }

  /** Frees at least `bytes` of idle pages and then of checkpoints, if it has them, and gives how much it freed. */
  evictIdle(bytes: number): number {
    const { idleBytes: before, states } = this;
    if (this.pageBytes > 0) this.free(this.evictDownTo(this.idlePages - Math.ceil(bytes / this.pageBytes)));
    const left = bytes - (before - this.idleBytes);
    if (left > 0) states?.trim(states.checkpoints - Math.ceil(left / states.stateBytes));
    return before - this.idleBytes;
  }

  allocate(): number {
    this.free(this.evictDownTo(this.freePages - 1));
    const page = this.unused.pop() ?? this.holders.length;
    this.holders[page] = 1;
    return page;
  }

  isShared(page: number): boolean {
    return this.holders[page] > 1;
  }

  retain(pages: readonly number[]): void {
    for (const page of pages) {
      this.holders[page]++;
      this.idle.delete(page);
    }
  }

  release(pages: readonly number[]): void {
    const unlisted: number[] = [];
    // Last first, so that a prefix is evicted from its end and what remains can still be found.
    for (const page of pages.toReversed()) {
      if (--this.holders[page] > 0) continue;
      if (this.index.has(page)) this.idle.add(page);
      else unlisted.push(page);
    }
    this.free([...unlisted, ...this.evictDownTo(this.limits.idlePages)]);
  }

  /** Takes a page out of the prefix cache, with its state. */
  unlist(page: number): void {
    const entry = this.index.remove(page);
    this.states?.drop(entry?.hold);
  }

  private evictDownTo(count: number): number[] {
    const evicted: number[] = [];
    for (const page of this.idle) {
      if (this.idle.size <= count) break;
      this.idle.delete(page);
      this.unlist(page);
      evicted.push(page);
    }
    return evicted;
  }

  private free(pages: number[]): void {
    for (const page of pages) this.unused.push(page);
    if (pages.length > 0) this.onFree(pages);
  }
}
