import type {
  BlockPlace,
  CacheGroup,
  ChunkCaches,
  ChunkOutcome,
  HeldBlock,
  Restoration,
  SequencePart,
} from './cache-group';
import { PagePool, type Page } from './page-pool';
import { PageTable } from './page-table';
import type { Prefix } from './prefix-index';

/** The KV cache of the layers that attend to every position. It can go on from any length. */
export class FullGroup extends PagePool implements CacheGroup {
  bytesFor(length: number): number {
    return this.pagesFor(length) * this.pageBytes;
  }

  open(): SequencePart {
    return new FullPart(this, new PageTable(this));
  }
}

class FullPart implements SequencePart {
  constructor(
    private readonly pool: PagePool,
    private readonly table: PageTable,
  ) {}

  get heldBytes(): number {
    return this.table.count * this.pool.pageBytes;
  }

  fork(): SequencePart {
    return new FullPart(this.pool, this.table.copy());
  }

  cutTo(length: number): number {
    this.table.truncate(length);
    return length;
  }

  reusablePages(prefixes: readonly Prefix[], ownPages: number): number {
    let pages = ownPages;
    while (pages < prefixes.length && this.pool.find(prefixes[pages])) pages++;
    return pages;
  }

  reuse(prefixes: readonly Prefix[], ownPages: number): void {
    const pages = prefixes.map((prefix, index) => (index < ownPages ? this.table.at(index) : this.pool.find(prefix)));
    this.table.replace(pages.length * this.pool.pageTokens, 0, pages as Page[]);
  }

  bytesNeeded(rows: number): number {
    return this.table.pagesNeeded(rows) * this.pool.pageBytes;
  }

  needsPageEnd(): boolean {
    return false;
  }

  reserve(chunk: ChunkCaches, rows: number): void {
    Object.assign(chunk, this.table.reserve(rows));
  }

  settle(outcome: ChunkOutcome): void {
    this.table.settle(outcome);
  }

  abandon(): void {
    this.table.abandon();
  }

  holdBlocks(): HeldBlock[] {
    const pages = Array.from({ length: this.table.end }, (_, index) => this.table.at(index) as Page);
    this.pool.hold(pages);
    return pages.map((page, index) => this.pool.asBlock(page, index));
  }

  restore(places: readonly BlockPlace[], length: number): Restoration | undefined {
    const { pool, table } = this;
    if (pool.indicesOf(places, length)?.length !== pool.pagesFor(length)) return undefined;
    const pages = places.map(() => pool.allocate());
    return {
      blocks: pages.map((page, index) => pool.asBlock(page, index)),
      adopt: () => table.replace(length, 0, pages),
    };
  }
}
