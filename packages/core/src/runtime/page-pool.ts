/** Hands out page numbers and counts their holders. The engine owns the memory behind them. */
export class PagePool {
  private readonly holders: number[] = [];
  private readonly unused: number[] = [];

  constructor(
    readonly pageTokens: number,
    private readonly onFree: (pages: number[]) => void,
  ) {}

  get pagesInUse(): number {
    return this.holders.length - this.unused.length;
  }

  allocate(): number {
    const page = this.unused.pop() ?? this.holders.length;
    this.holders[page] = 1;
    return page;
  }

  isShared(page: number): boolean {
    return this.holders[page] > 1;
  }

  retain(pages: readonly number[]): void {
    for (const page of pages) this.holders[page]++;
  }

  release(pages: readonly number[]): void {
    const freed = pages.filter((page) => --this.holders[page] === 0);
    for (const page of freed) this.unused.push(page);
    if (freed.length > 0) this.onFree(freed);
  }
}
