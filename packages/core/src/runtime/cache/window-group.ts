// To go on from some length, a sliding layer needs only the pages of the window before it. Those are held. Of the pages
// that have left the window a few stay idle as checkpoints, each a whole window, and the rest are freed:
//
//   position 0 ...... [checkpoint] ...... [checkpoint] .. [checkpoint] [  held  ] length
import type {
  BlockPlace,
  CacheGroup,
  ChunkCaches,
  ChunkOutcome,
  HeldBlock,
  Restoration,
  SequencePart,
} from './cache-group';
import { PagePool, type Page, type PagePoolSettings } from './page-pool';
import { PageTable } from './page-table';
import type { Prefix } from './prefix-index';

/** Going back this far, as after a wrong draft, needs no checkpoint. */
const HELD_REWIND_ROWS = 16;
/** Checkpoints are at least this far apart, however small the window. */
const CHECKPOINT_ROWS = 64;

type PageAt = (index: number) => Page | undefined;

/** The KV cache of the layers that attend to the last `window` positions. */
export class WindowGroup extends PagePool implements CacheGroup {
  /** The most pages that a sequence holds, during its longest chunk. Their first and last may both be part full. */
  readonly mostHeldPages: number;

  constructor(
    settings: PagePoolSettings,
    private readonly window: number,
    batchRows: number,
  ) {
    super(settings);
    this.mostHeldPages = this.pagesFor(window - 1 + HELD_REWIND_ROWS + batchRows) + 1;
  }

  bytesFor(length: number): number {
    return Math.min(this.pagesFor(length), this.mostHeldPages) * this.pageBytes;
  }

  open(): SequencePart {
    return new WindowPart(this, new PageTable(this));
  }

  /** The first page that the row after `length` positions sees. */
  firstPageInSight(length: number): number {
    return Math.floor(Math.max(0, length + 1 - this.window) / this.pageTokens);
  }

  /** The greatest length, up to `length`, whose whole window is among some pages. */
  resumableLength(length: number, hasPage: (index: number) => Page | boolean | undefined): number {
    let resumable = length;
    for (let index = this.pagesFor(length) - 1; index >= this.firstPageInSight(resumable); index--) {
      if (!hasPage(index)) resumable = index * this.pageTokens;
    }
    return resumable;
  }

  /**
   * Whether a page belongs to one of the regular checkpoints of a sequence. There is one at the end of each block of
   * pages, and block n lasts for twice the largest power of two that divides n. So their number grows with the
   * logarithm of the length, and one lies within about `2 * d` rows of the point that is `d` rows back.
   */
  isRegularCheckpoint(index: number, length: number): boolean {
    const windowPages = this.pagesFor(this.window - 1);
    const blockPages = Math.max(windowPages, this.pagesFor(CHECKPOINT_ROWS));
    const block = Math.floor(index / blockPages) + 1;
    const age = Math.floor(length / this.pageTokens / blockPages) - block;
    return index >= block * blockPages - windowPages && age < 2 * (block & -block);
  }
}

class WindowPart implements SequencePart {
  /** The pages of its checkpoints, by their index. Any of them may have been evicted. */
  private readonly kept = new Map<number, Page>();
  /** Lengths that are likely to be wanted again: the ends of the last prefill, and where it left a cached prefix. */
  private landmarks: readonly number[] = [];

  constructor(
    private readonly group: WindowGroup,
    private readonly table: PageTable,
  ) {}

  get heldBytes(): number {
    return this.table.count * this.group.pageBytes;
  }

  fork(): SequencePart {
    const fork = new WindowPart(this.group, this.table.copy());
    for (const [index, page] of this.kept) fork.keep(index, page);
    fork.landmarks = this.landmarks;
    return fork;
  }

  cutTo(length: number): number {
    if (length < this.table.length) this.moveTo(this.group.resumableLength(length, this.ownPage), this.ownPage);
    return this.table.length;
  }

  reusablePages(prefixes: readonly Prefix[], ownPages: number): number {
    const { pageTokens } = this.group;
    return this.group.resumableLength(prefixes.length * pageTokens, this.ownOrCached(prefixes, ownPages)) / pageTokens;
  }

  reuse(prefixes: readonly Prefix[], ownPages: number): void {
    this.moveTo(prefixes.length * this.group.pageTokens, this.ownOrCached(prefixes, ownPages));
  }

  bytesNeeded(rows: number): number {
    // Later chunks let go of as many pages as they take. The one more is for a copy of a shared page.
    const mostGrowth = this.group.mostHeldPages + 1 - this.table.count;
    return Math.min(this.table.pagesNeeded(rows), mostGrowth) * this.group.pageBytes;
  }

  needsPageEnd(): boolean {
    return false;
  }

  reserve(chunk: ChunkCaches, rows: number): void {
    chunk.windows.push({ firstPage: this.table.first, ...this.table.reserve(rows) });
  }

  settle(outcome: ChunkOutcome): void {
    const { length, step, divergence } = outcome;
    this.table.settle(outcome);
    if (step.rows > HELD_REWIND_ROWS) this.landmarks = [step.committed, step.committed + step.rows, divergence];
    if (this.table.first >= this.firstHeldPage(length)) return;
    this.moveTo(length, this.ownPage);
    this.thinCheckpoints();
  }

  abandon(): void {
    this.table.abandon();
  }

  holdBlocks(): HeldBlock[] {
    const blocks: HeldBlock[] = [];
    for (let index = 0; index < this.table.end; index++) {
      const page = this.ownPage(index);
      if (!page) continue;
      this.group.hold([page]);
      blocks.push(this.group.asBlock(page, index));
    }
    return blocks;
  }

  restore(places: readonly BlockPlace[], length: number): Restoration | undefined {
    const { group, table } = this;
    const indices = new Set(group.indicesOf(places, length));
    if (group.resumableLength(length, (index) => indices.has(index)) !== length) return undefined;
    const pages = new Map([...indices].map((index) => [index, group.allocate()]));
    const adopt = (): void => {
      this.moveTo(length, (index) => pages.get(index));
      for (const [index, page] of pages) if (index < table.first) this.keep(index, page);
    };
    return { blocks: [...pages].map(([index, page]) => group.asBlock(page, index)), adopt };
  }

  private readonly ownPage: PageAt = (index) => {
    const page = this.table.at(index) ?? this.kept.get(index);
    return page?.isFreed ? undefined : page;
  };

  private ownOrCached(prefixes: readonly Prefix[], ownPages: number): PageAt {
    return (index) => (index < ownPages ? this.ownPage(index) : undefined) ?? this.group.find(prefixes[index]);
  }

  private firstHeldPage(length: number): number {
    return this.group.firstPageInSight(length - HELD_REWIND_ROWS);
  }

  /** Holds the window before `length`. The full pages that it held before that become a checkpoint. */
  private moveTo(length: number, pageAt: PageAt): void {
    const { group, table } = this;
    const pages: Page[] = [];
    for (let index = group.pagesFor(length) - 1; index >= this.firstHeldPage(length); index--) {
      const page = pageAt(index);
      if (!page) break;
      pages.push(page);
    }
    const first = group.pagesFor(length) - pages.length;
    const fullPages = Math.floor(table.length / group.pageTokens);
    for (let index = table.first; index < Math.min(first, fullPages); index++)
      this.keep(index, table.at(index) as Page);
    table.replace(length, first, pages.reverse());
    this.dropKept((index) => index >= first);
  }

  private thinCheckpoints(): void {
    const { group } = this;
    for (const [index, page] of this.kept) if (this.isAtLandmark(index)) group.touch(page);
    const isWanted = (index: number): boolean =>
      this.isAtLandmark(index) || group.isRegularCheckpoint(index, this.table.length);
    // A lone page is of no use to the prefix cache either, unless another sequence still has its neighbours.
    for (const page of this.dropKept((index) => !isWanted(index))) {
      if (page.holders + page.keepers === 0) group.unlist(page);
    }
  }

  /** A landmark's window begins a page early, since a prefix is reused only up to the end of a page. */
  private isAtLandmark(index: number): boolean {
    const { group } = this;
    return this.landmarks.some(
      (length) => index >= group.firstPageInSight(length - group.pageTokens) && index < group.pagesFor(length),
    );
  }

  private keep(index: number, page: Page): void {
    this.kept.set(index, page);
    this.group.keep(page);
  }

  private dropKept(isDropped: (index: number) => boolean): Page[] {
    const dropped = [...this.kept].filter(([index]) => isDropped(index));
    for (const [index] of dropped) this.kept.delete(index);
    const pages = dropped.map(([, page]) => page);
    this.group.stopKeeping(pages);
    return pages;
  }
}
