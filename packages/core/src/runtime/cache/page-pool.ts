import type { CacheUsage } from '../../contract/scheduling';
import type { EngineBlocks } from '../engine';
import type { BlockPlace, HeldBlock } from './cache-group';
import type { Prefix, PrefixIndex } from './prefix-index';

/** The keys and values of a run of tokens, in one group. */
export interface Page {
  /** The number by which the engine knows it. */
  readonly id: number;
  /** How many sequences need it in order to go on. */
  holders: number;
  /** How many sequences have it in a checkpoint, which does not keep it from being evicted. */
  keepers: number;
  /** The prefix that it ends, if the prefix cache lists it. */
  prefix?: Prefix;
  isFreed: boolean;
}

export interface PagePoolSettings {
  readonly pageTokens: number;
  readonly pageBytes: number;
  readonly mostIdleBytes: number;
  readonly index: PrefixIndex;
  readonly blocks?: EngineBlocks;
  /** Tells the engine. */
  readonly onFree: (pages: number[]) => void;
  /** Told when a prefix loses its page. */
  readonly onUnlist?: (prefix: Prefix) => void;
}

/**
 * Hands out the page numbers of one group. A page that loses its last holder stays idle if the prefix cache lists it or
 * a checkpoint keeps it, and is freed otherwise.
 */
export class PagePool {
  readonly boundBy = 'cacheBytes';
  readonly pageTokens: number;
  readonly pageBytes: number;
  readonly mostIdleBytes: number;
  private made = 0;
  private readonly unusedIds: number[] = [];
  /** Longest idle first. */
  private readonly idle = new Set<Page>();
  private readonly listed = new Map<Prefix, Page>();

  constructor(private readonly settings: PagePoolSettings) {
    this.pageTokens = settings.pageTokens;
    this.pageBytes = settings.pageBytes;
    this.mostIdleBytes = settings.mostIdleBytes;
  }

  get heldBytes(): number {
    return this.heldPages * this.pageBytes;
  }

  get idleBytes(): number {
    return this.idle.size * this.pageBytes;
  }

  get usage(): Partial<CacheUsage> {
    return { pages: this.heldPages, bytes: this.heldBytes, idlePages: this.idle.size, idleBytes: this.idleBytes };
  }

  /** How many pages this many positions take. */
  pagesFor(positions: number): number {
    return Math.ceil(positions / this.pageTokens);
  }

  allocate(): Page {
    return { id: this.unusedIds.pop() ?? this.made++, holders: 1, keepers: 0, isFreed: false };
  }

  hold(pages: readonly Page[]): void {
    for (const page of pages) {
      page.holders++;
      this.idle.delete(page);
    }
  }

  release(pages: readonly Page[]): void {
    for (const page of pages) page.holders--;
    // Last first, so that a prefix is evicted from its end and what remains can still be found.
    this.review(pages.toReversed());
  }

  /** Takes over one hold on the page at an index. */
  asBlock(page: Page, index: number): HeldBlock {
    const blocks = this.settings.blocks as EngineBlocks;
    return {
      first: index * this.pageTokens,
      end: (index + 1) * this.pageTokens,
      bytes: this.pageBytes,
      read: () => blocks.read(page.id),
      write: (bytes) => blocks.write(page.id, bytes),
      release: () => this.release([page]),
    };
  }

  /** The index of each place, if they are whole pages in order and end by `length`. */
  indicesOf(places: readonly BlockPlace[], length: number): number[] | undefined {
    const isNextPage = ({ first, end }: BlockPlace, at: number): boolean =>
      first % this.pageTokens === 0 && end === first + this.pageTokens && end <= (places[at + 1]?.first ?? length);
    return places.every(isNextPage) ? places.map(({ first }) => first / this.pageTokens) : undefined;
  }

  /** Adds a page that is held to a checkpoint. */
  keep(page: Page): void {
    page.keepers++;
  }

  stopKeeping(pages: readonly Page[]): void {
    for (const page of pages) page.keepers--;
    this.review(pages);
  }

  /** Makes an idle page the last to be evicted. */
  touch(page: Page): void {
    if (this.idle.delete(page)) this.idle.add(page);
  }

  find(prefix: Prefix): Page | undefined {
    return this.listed.get(prefix);
  }

  /** Puts a full page into the prefix cache, unless it or an equal one is there. */
  list(page: Page, prefix: Prefix): void {
    if (page.prefix || this.listed.has(prefix)) return;
    page.prefix = prefix;
    this.listed.set(prefix, page);
    this.settings.index.retain(prefix);
  }

  unlist(page: Page): void {
    const { prefix } = page;
    if (!prefix) return;
    page.prefix = undefined;
    this.listed.delete(prefix);
    this.review([page]);
    this.settings.onUnlist?.(prefix);
    this.settings.index.release(prefix);
  }

  forget(prefix: Prefix): void {
    const page = this.listed.get(prefix);
    if (page) this.unlist(page);
  }

  evict(bytes: number): void {
    const evicted: Page[] = [];
    for (const page of this.idle) {
      if (evicted.length * this.pageBytes >= bytes) break;
      evicted.push(page);
    }
    this.free(evicted);
    for (const page of evicted) this.unlist(page);
  }

  private get heldPages(): number {
    return this.made - this.unusedIds.length - this.idle.size;
  }

  /** Makes those that have no holder idle, or frees them. */
  private review(pages: readonly Page[]): void {
    const unheld = pages.filter((page) => page.holders === 0 && !page.isFreed);
    const isWanted = (page: Page): boolean => page.prefix !== undefined || page.keepers > 0;
    for (const page of unheld.filter(isWanted)) this.idle.add(page);
    this.free(unheld.filter((page) => !isWanted(page)));
  }

  private free(pages: readonly Page[]): void {
    for (const page of pages) {
      page.isFreed = true;
      this.idle.delete(page);
      this.unusedIds.push(page.id);
    }
    if (pages.length > 0) this.settings.onFree(pages.map(({ id }) => id));
  }
}
