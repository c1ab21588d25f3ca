import type { SequenceOptions } from '../contract/scheduling';
import type { Token } from '../contract/token';
import type { Chunk } from './engine';
import type { PagePool } from './page-pool';
import { pageKey, rootPrefix } from './prefix-index';

/** A sequence's tokens from one position to another. */
export type TokenRange = (first: number, end: number) => Token[];

/** The cache of one sequence. It may always be cut short: the next step computes what is missing. */
export class PageTable {
  /** The positions whose state the pages hold. */
  length = 0;
  /** The last batch in which it had rows. */
  lastBatch = -Infinity;
  readonly priority: number;
  /** Lower for an older sequence. */
  readonly serial: number;
  private pages: number[] = [];
  /** The names of the prefixes of 0, 1, 2... full pages. Empty for a sequence that shares none. */
  private prefixes: string[];

  constructor(
    private readonly pool: PagePool,
    { priority, cacheKey, sharePrefix }: Required<SequenceOptions>,
  ) {
    this.priority = priority;
    this.serial = pool.tablesMade++;
    this.prefixes = sharePrefix ? [rootPrefix(cacheKey)] : [];
  }

  get pageCount(): number {
    return this.pages.length;
  }

  /** Another table that holds the same pages, for at most `length` positions. */
  share(length: number, options: Required<SequenceOptions>): PageTable {
    const table = new PageTable(this.pool, options);
    table.length = Math.min(length, this.length);
    table.pages = this.pages.slice(0, this.pagesFor(table.length));
    if (table.prefixes[0] === this.prefixes[0]) table.prefixes = this.prefixes.slice(0, table.fullPages + 1);
    this.pool.retain(table.pages);
    if (table.length > 0) this.pool.tables.add(table);
    return table;
  }

  truncate(length: number): void {
    this.length = Math.min(length, this.length);
    this.prefixes.splice(this.fullPages + 1);
    this.pool.release(this.pages.splice(this.pagesFor(this.length)));
    if (this.length === 0) this.pool.tables.delete(this);
  }

  dropPartialPage(): void {
    this.truncate(this.fullPages * this.pool.pageTokens);
  }

  /** The key of the next page to fill, if the prefix cache could supply it without passing `limit`. */
  nextKey(tokens: TokenRange, limit: number): string | undefined {
    const fits = (this.fullPages + 1) * this.pool.pageTokens <= limit;
    return fits && this.fullPages < this.prefixes.length ? this.keyOf(this.fullPages, tokens) : undefined;
  }

  /** Takes every page that the prefix cache has for the positions below `limit`. */
  adopt(tokens: TokenRange, limit: number): void {
    for (let entry; (entry = this.pool.index.find(this.nextKey(tokens, limit) ?? ''));) {
      this.pool.retain([entry.page]);
      this.dropPartialPage();
      this.pages.push(entry.page);
      this.prefixes.push(entry.prefix);
      this.length += this.pool.pageTokens;
      this.pool.tables.add(this);
    }
  }

  /** How many pages `reserve(rows)` allocates. */
  pagesNeeded(rows: number): number {
    return this.pagesFor(this.length + rows) - this.pages.length + Number(this.sharedPartialPage !== undefined);
  }

  /** Makes room to write `rows` more positions. The page to copy from stays held until `settle`. */
  reserve(rows: number): Pick<Chunk, 'position' | 'pages' | 'copyFrom'> {
    const copyFrom = this.sharedPartialPage;
    if (copyFrom !== undefined) this.pages.pop();
    // A page that was full before a rewind is about to hold other tokens.
    else if (this.pages.length > this.fullPages) this.pool.index.remove(this.pages[this.fullPages]);
    while (this.pages.length < this.pagesFor(this.length + rows)) this.pages.push(this.pool.allocate());
    this.pool.tables.add(this);
    return { position: this.length, pages: [...this.pages], copyFrom };
  }

  /** Ends a reservation of which `rows` were written, and offers the pages that are now full to the prefix cache. */
  settle({ copyFrom }: Chunk, rows: number, tokens: TokenRange): void {
    if (copyFrom !== undefined) this.pool.release([copyFrom]);
    this.length += rows;
    this.truncate(this.length);
    for (let page = this.prefixes.length - 1; page >= 0 && page < this.fullPages; page++) {
      this.prefixes.push(this.pool.index.add(this.keyOf(page, tokens), this.pages[page]));
    }
  }

  private get fullPages(): number {
    return Math.floor(this.length / this.pool.pageTokens);
  }

  private get sharedPartialPage(): number | undefined {
    const page = this.pages.at(this.fullPages);
    return page !== undefined && this.pool.isShared(page) ? page : undefined;
  }

  private keyOf(page: number, tokens: TokenRange): string {
    return pageKey(this.prefixes[page], tokens(page * this.pool.pageTokens, (page + 1) * this.pool.pageTokens));
  }

  private pagesFor(positions: number): number {
    return Math.ceil(positions / this.pool.pageTokens);
  }
}
