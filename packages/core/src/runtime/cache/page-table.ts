import type { PageList } from '../engine';
import type { ChunkOutcome } from './cache-group';
import type { Page, PagePool } from './page-pool';

/** The pages that one sequence holds in one group. Sequences share a page until one of them writes to it. */
export class PageTable {
  /** The positions that have been written. */
  length = 0;
  /** The index of the first page that it holds, counted from position 0. */
  first = 0;
  private pages: Page[] = [];
  /** The new pages of the chunk in flight. They join the table only if it succeeds, so a fork never depends on it. */
  private reserved: Page[] = [];
  /** Whether the first of those is a copy of the table's last page. */
  private isCopying = false;

  constructor(private readonly pool: PagePool) {}

  get count(): number {
    return this.pages.length + this.reserved.length;
  }

  /** The index after its last page. */
  get end(): number {
    return this.first + this.pages.length;
  }

  at(index: number): Page | undefined {
    return index >= this.first ? this.pages.at(index - this.first) : undefined;
  }

  copy(): PageTable {
    const table = new PageTable(this.pool);
    table.replace(this.length, this.first, [...this.pages]);
    return table;
  }

  /** Holds other pages, which end with the position before `length`. */
  replace(length: number, first: number, pages: Page[]): void {
    this.pool.hold(pages);
    this.pool.release(this.pages);
    [this.length, this.first, this.pages] = [length, first, pages];
  }

  truncate(length: number): void {
    this.length = length;
    this.pool.release(this.pages.splice(this.pool.pagesFor(length) - this.first));
  }

  /** How many more pages it will allocate if this many rows follow. */
  pagesNeeded(rows: number): number {
    const copies = this.isCopying || this.mustCopy() ? 1 : 0;
    return Math.max(0, this.pool.pagesFor(this.length + rows) - this.end + copies - this.reserved.length);
  }

  /** Makes room to write more positions. */
  reserve(rows: number): PageList {
    const partial = this.partialPage;
    this.isCopying = this.mustCopy();
    // A page that was full before a rewind is about to hold other tokens.
    if (partial && !this.isCopying) this.pool.unlist(partial);
    this.reserved = Array.from({ length: this.pagesNeeded(rows) }, () => this.pool.allocate());
    const staying = this.isCopying ? this.pages.slice(0, -1) : this.pages;
    return {
      pages: staying.concat(this.reserved).map(({ id }) => id),
      copyFrom: this.isCopying ? partial?.id : undefined,
    };
  }

  /** Takes in the reserved pages, and offers those that are now full to the prefix cache. */
  settle({ length, prefixes, earlierPrefixes }: ChunkOutcome): void {
    if (this.isCopying) this.pool.release(this.pages.splice(-1));
    this.pages.push(...this.reserved);
    [this.reserved, this.isCopying] = [[], false];
    // A greedy chunk may have stopped early.
    this.truncate(length);
    for (let index = Math.max(this.first, earlierPrefixes); index < prefixes.length; index++)
      this.pool.list(this.pages[index - this.first], prefixes[index]);
  }

  abandon(): void {
    this.pool.release(this.reserved);
    [this.reserved, this.isCopying] = [[], false];
  }

  /** The page that the next position falls in, if it holds earlier ones. */
  private get partialPage(): Page | undefined {
    return this.length % this.pool.pageTokens === 0 ? undefined : this.pages.at(-1);
  }

  private mustCopy(): boolean {
    const page = this.partialPage;
    return page !== undefined && page.holders + page.keepers > 1;
  }
}
