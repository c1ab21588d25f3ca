import type { SequenceOptions } from '../contract/scheduling';
import type { Token } from '../contract/token';
import type { Chunk } from './engine';
import type { PagePool } from './page-pool';
import { pageKey, rootPrefix, type PrefixEntry } from './prefix-index';
import { isLive, type Hold } from './state-pool';
import { StateTrail } from './state-trail';

/** A sequence's tokens from one position to another. */
export type TokenRange = (first: number, end: number) => Token[];

/** The step that a chunk belongs to: the tokens before it, and its own rows. */
interface StepExtent {
  readonly committed: number;
  readonly rows: number;
}

/**
 * The cache of one sequence: its pages, and its recurrent states if the model has any. It may always be cut short: the
 * next step computes what is missing.
 */
export class PageTable {
  /** The positions whose state the pages hold. */
  length = 0;
  /** The last batch in which it had rows. */
  lastBatch = -Infinity;
  /** Whether it has a step in the queue, and whether a chunk of that step is in a batch. */
  isQueued = false;
  isInBatch = false;
  readonly priority: number;
  private pages: number[] = [];
  /** The names of the prefixes of 0, 1, 2... full pages. Empty for a sequence that shares none. */
  private prefixes: string[];
  /** The page that the chunk in flight copies. */
  private copyFrom?: number;
  private trail?: StateTrail;
  /** Where its tokens leave those in the prefix cache, when no state was kept there. */
  private parting = 0;
  /** The last state that its short steps gave to the prefix cache. Each replaces the one before. */
  private offered?: Hold;

  /** @param serial - Lower for an older sequence. */
  constructor(
    readonly pool: PagePool,
    { priority, cacheKey, sharePrefix }: Required<SequenceOptions>,
    readonly serial = pool.budget.sequences++,
  ) {
    this.priority = priority;
    this.trail = pool.states && new StateTrail(pool.states);
    this.prefixes = sharePrefix ? [rootPrefix(cacheKey)] : [];
  }

  get pageCount(): number {
    return this.pages.length;
  }

  /** Another table that holds the same cache, for at most `length` positions. */
  share(length: number, options: Required<SequenceOptions>, serial?: number): PageTable {
    const table = new PageTable(this.pool, options, serial);
    table.trail = this.trail?.copy();
    table.trail?.cutTo(length);
    table.length = table.trail?.length ?? Math.min(length, this.length);
    table.pages = this.pages.slice(0, this.pagesFor(table.length));
    // A copy that is in flight may yet fail.
    if (this.copyFrom !== undefined && table.pages.length > this.fullPages) table.pages[this.fullPages] = this.copyFrom;
    if (table.prefixes[0] === this.prefixes[0]) table.prefixes = this.prefixes.slice(0, table.fullPages + 1);
    this.pool.retain(table.pages);
    if (table.length > 0) this.pool.tables.add(table);
    return table;
  }

  /** With recurrent state, it may end up shorter than `length`, at a checkpoint. */
  truncate(length: number): void {
    this.trail?.cutTo(length);
    this.length = this.trail?.length ?? Math.min(length, this.length);
    this.releaseRest();
  }

  /** The key of the next page to fill, if the prefix cache could supply it without passing `limit`. */
  nextKey(tokens: TokenRange, limit: number): string | undefined {
    const { fullPages: page, pool } = this;
    const fits = (page + 1) * pool.pageTokens <= limit && page < pool.limits.tablePages;
    return fits && page < this.prefixes.length ? this.keyOf(page, this.prefixes[page], tokens) : undefined;
  }

  /** Takes what the prefix cache has for the positions below `limit`: every page, or those up to its last state. */
  adopt(tokens: TokenRange, limit: number, committed: number): void {
    const { fullPages, pool, trail } = this;
    const found = this.lookUp(tokens, limit);
    this.parting = (fullPages + found.length) * pool.pageTokens;
    if (trail) found.length = found.findLastIndex(({ hold }) => isLive(hold)) + 1;
    if (found.length === 0) return;
    const { hold } = found[found.length - 1];
    if (hold) trail?.adopt(hold, committed);
    pool.retain(found.map(({ page }) => page));
    pool.release(this.pages.splice(fullPages));
    for (const { page, prefix } of found) {
      this.pages.push(page);
      this.prefixes.push(prefix);
    }
    this.length = this.pages.length * pool.pageTokens;
    pool.tables.add(this);
  }

  /**
   * How many of `rows` to take as one chunk. Another sequence can go on only from a state at the end of a page, so a
   * long chunk stops at one: where its tokens leave the prefix cache, or else the last up to `limit`.
   */
  chunkRows(rows: number, limit: number): number {
    const { pageTokens, states, limits } = this.pool;
    if (!states || rows <= states.journalRows || states.limits.checkpoints === 0 || this.prefixes.length === 0)
      return rows;
    const furthest = Math.min(this.length + rows, limit, this.parting > this.length ? this.parting : Infinity);
    const page = Math.floor(furthest / pageTokens);
    return page > this.fullPages && page <= limits.tablePages ? page * pageTokens - this.length : rows;
  }

  /** How many pages `reserve(rows)` allocates. */
  pagesNeeded(rows: number): number {
    return this.pagesFor(this.length + rows) - this.pages.length + Number(this.sharedPartialPage !== undefined);
  }

  /** Makes room to write `rows` more positions. The page to copy from stays held until `settle` or `abandon`. */
  reserve(rows: number, isHead: boolean): Pick<Chunk, 'position' | 'pages' | 'copyFrom' | 'state'> {
    const copyFrom = (this.copyFrom = this.sharedPartialPage);
    if (copyFrom !== undefined) this.pages.pop();
    // A page that was full before a rewind is about to hold other tokens.
    else if (this.pages.length > this.fullPages) this.pool.unlist(this.pages[this.fullPages]);
    while (this.pages.length < this.pagesFor(this.length + rows)) this.pages.push(this.pool.allocate());
    this.pool.tables.add(this);
    this.isInBatch = true;
    // The head's state lacks the model's, so it must never stand for the position before its row.
    return { position: this.length, pages: [...this.pages], copyFrom, state: this.trail?.reserve(rows, !isHead) };
  }

  /** Ends a reservation of which `rows` were written, and offers the pages that are now full to the prefix cache. */
  settle({ copyFrom, isHead }: Chunk, rows: number, tokens: TokenRange, step: StepExtent): void {
    if (copyFrom !== undefined) this.pool.release([copyFrom]);
    this.copyFrom = undefined;
    this.isInBatch = false;
    const { fullPages } = this;
    this.length += rows;
    this.trail?.settle(step.committed);
    this.releaseRest();
    // The head's rows leave pages that no other sequence could use.
    if (isHead) return;
    for (let page = this.prefixes.length - 1; page >= 0 && page < this.fullPages; page++) {
      this.prefixes.push(this.pool.index.add(this.keyOf(page, this.prefixes[page], tokens), this.pages[page]));
    }
    if (this.fullPages > fullPages && this.prefixes.length > 0) this.offerState(tokens, step.rows);
  }

  /** Ends a reservation whose chunk failed. Its copy may never have been made, so the original takes its place. */
  abandon({ copyFrom }: Chunk): void {
    if (copyFrom !== undefined) this.pool.release(this.pages.splice(this.fullPages, 1, copyFrom));
    this.copyFrom = undefined;
    this.isInBatch = false;
    this.trail?.abandon();
    this.releaseRest();
  }

  private offerState(tokens: TokenRange, stepRows: number): void {
    const { states, index, pageTokens } = this.pool;
    const [state, page] = [this.trail?.tip?.state, this.fullPages - 1];
    if (!states || !state || state.first > this.fullPages * pageTokens) return;
    const entry = index.find(this.keyOf(page, this.prefixes[page], tokens));
    if (!entry || isLive(entry.hold)) return;
    entry.hold = states.hold(state, this.fullPages * pageTokens);
    if (stepRows > states.journalRows) return;
    states.drop(this.offered);
    this.offered = entry.hold;
  }

  /** The pages in the prefix cache that follow its own full ones, as far as `limit`. */
  private lookUp(tokens: TokenRange, limit: number): PrefixEntry[] {
    const found: PrefixEntry[] = [];
    let prefix = this.prefixes.at(this.fullPages);
    for (let page = this.fullPages; prefix !== undefined && (page + 1) * this.pool.pageTokens <= limit; page++) {
      const entry = this.pool.index.find(this.keyOf(page, prefix, tokens));
      if (entry) found.push(entry);
      prefix = entry?.prefix;
    }
    return found;
  }

  private releaseRest(): void {
    this.prefixes.splice(this.fullPages + 1);
    this.pool.release(this.pages.splice(this.pagesFor(this.length)));
    if (this.length === 0) this.pool.tables.delete(this);
  }

  private get fullPages(): number {
    return Math.min(Math.floor(this.length / this.pool.pageTokens), this.pool.limits.tablePages);
  }

  private get sharedPartialPage(): number | undefined {
    const page = this.pages.at(this.fullPages);
    return page !== undefined && this.pool.isShared(page) ? page : undefined;
  }

  private keyOf(page: number, prefix: string, tokens: TokenRange): string {
    return pageKey(prefix, tokens(page * this.pool.pageTokens, (page + 1) * this.pool.pageTokens));
  }

  private pagesFor(positions: number): number {
    return Math.min(Math.ceil(positions / this.pool.pageTokens), this.pool.limits.tablePages);
  }
}
