import type { Chunk } from './engine';
import type { PagePool } from './page-pool';

/** The cache of one sequence. It may always be cut short: the next step computes what is missing. */
export class PageTable {
  constructor(
    private readonly pool: PagePool,
    private readonly pages: number[] = [],
    /** The positions whose state the pages hold. */
    public length = 0,
  ) {}

  /** Another table that holds the same pages, for at most `length` positions. */
  share(length: number): PageTable {
    const shared = Math.min(length, this.length);
    const pages = this.pages.slice(0, this.pagesFor(shared));
    this.pool.retain(pages);
    return new PageTable(this.pool, pages, shared);
  }

  truncate(length: number): void {
    this.length = Math.min(length, this.length);
    this.pool.release(this.pages.splice(this.pagesFor(this.length)));
  }

  /** Gives up the last page unless it is full: after a failed batch, a copy into it may never have been made. */
  dropPartialPage(): void {
    this.truncate(this.length - (this.length % this.pool.pageTokens));
  }

  /** Makes room to write `rows` more positions. The caller adds them to `length` once they are written. */
  reserve(rows: number): Pick<Chunk, 'position' | 'pages' | 'copyFrom'> {
    const first = Math.floor(this.length / this.pool.pageTokens);
    let copyFrom: number | undefined;
    if (first < this.pages.length && this.pool.isShared(this.pages[first])) {
      copyFrom = this.pages[first];
      this.pages[first] = this.pool.allocate();
      this.pool.release([copyFrom]);
    }
    while (this.pages.length < this.pagesFor(this.length + rows)) this.pages.push(this.pool.allocate());
    return { position: this.length, pages: [...this.pages], copyFrom };
  }

  private pagesFor(positions: number): number {
    return Math.ceil(positions / this.pool.pageTokens);
  }
}
