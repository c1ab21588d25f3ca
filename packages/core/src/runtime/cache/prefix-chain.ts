import type { Token } from '../../contract/token';
import { PrefixIndex, type Prefix } from './prefix-index';

/** A sequence's tokens from one position to another. */
export type TokenRange = (first: number, end: number) => Token[];

/** How a model's sequences name their prefixes. */
export interface PrefixSettings {
  readonly index: PrefixIndex;
  readonly pageTokens: number;
  /** Later pages are never shared. */
  readonly mostSharedPages: number;
}

/** The prefixes of one sequence: one for each page that it has filled. */
export class PrefixChain {
  prefixes: readonly Prefix[] = [];
  /** How many pages it may share. */
  readonly mostPages: number;

  /** @param cacheKey - The partition of the prefix cache, or undefined for a sequence that shares nothing. */
  constructor(
    private readonly settings: PrefixSettings,
    private readonly cacheKey: string | undefined,
  ) {
    this.mostPages = cacheKey === undefined ? 0 : settings.mostSharedPages;
  }

  /** In another partition, the fork names its pages afresh after its next chunk. */
  fork(cacheKey: string | undefined): PrefixChain {
    const fork = new PrefixChain(this.settings, cacheKey);
    if (cacheKey === this.cacheKey) fork.set(this.prefixes);
    return fork;
  }

  set(prefixes: readonly Prefix[]): void {
    // A prefix keeps all the shorter ones alive, so only the last needs to be retained.
    this.settings.index.retain(prefixes.at(-1));
    this.settings.index.release(this.prefixes.at(-1));
    this.prefixes = prefixes;
  }

  cutTo(length: number): void {
    const pages = this.pagesIn(length);
    if (pages < this.prefixes.length) this.set(this.prefixes.slice(0, pages));
  }

  /** Names every page that is full at `length`. */
  extendTo(length: number, tokens: TokenRange): void {
    if (this.pagesIn(length) <= this.prefixes.length) return;
    const longer = [...this.prefixes];
    while (longer.length < this.pagesIn(length))
      longer.push(this.settings.index.findOrAdd(this.keyAfter(longer, tokens), longer.at(-1)));
    this.set(longer);
  }

  /** The key of the page that follows a sequence of `length`, if that page ends by `limit` and may be shared. */
  nextKey(length: number, tokens: TokenRange, limit: number): string | undefined {
    const isUpToDate = this.prefixes.length === this.pagesIn(length);
    return isUpToDate && this.prefixes.length < this.pagesIn(limit) ? this.keyAfter(this.prefixes, tokens) : undefined;
  }

  /** Its own prefixes, and then those that the index has for the tokens from `length` to `limit`. */
  lookUp(length: number, tokens: TokenRange, limit: number): readonly Prefix[] {
    if (this.nextKey(length, tokens, limit) === undefined) return this.prefixes;
    const found = [...this.prefixes];
    while (found.length < this.pagesIn(limit)) {
      const next = this.settings.index.find(this.keyAfter(found, tokens));
      if (!next) break;
      found.push(next);
    }
    return found;
  }

  private pagesIn(length: number): number {
    return Math.min(Math.floor(length / this.settings.pageTokens), this.mostPages);
  }

  private keyAfter(prefixes: readonly Prefix[], tokens: TokenRange): string {
    const start = prefixes.length * this.settings.pageTokens;
    return PrefixIndex.keyOf(prefixes.at(-1), this.cacheKey ?? '', tokens(start, start + this.settings.pageTokens));
  }
}
