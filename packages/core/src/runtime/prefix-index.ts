import type { Token } from '../contract/token';
import type { Hold } from './state-pool';

/** A full page, and the name of the whole prefix that ends with it. */
export interface PrefixEntry {
  readonly page: number;
  readonly prefix: string;
  /** The recurrent state at the page's end, if one was kept. */
  hold?: Hold;
}

/** The name of the empty prefix in one partition of the cache. No other prefix's name starts with a quote. */
export function rootPrefix(cacheKey: string): string {
  return JSON.stringify(cacheKey);
}

/** What a page is looked up by: the prefix before it, and its own tokens. No hash is involved, so nothing collides. */
export function pageKey(prefix: string, tokens: readonly Token[]): string {
  return `${prefix}:${tokens.join()}`;
}

/** Finds full pages by the tokens that lead up to them. */
export class PrefixIndex {
  private readonly entries = new Map<string, PrefixEntry>();
  private readonly keys = new Map<number, string>();
  private prefixes = 0;

  find(key: string): PrefixEntry | undefined {
    return this.entries.get(key);
  }

  has(page: number): boolean {
    return this.keys.has(page);
  }

  /** Lists a page, unless it or an equal one is listed, and gives the name of the prefix that ends with it. */
  add(key: string, page: number): string {
    const entry = this.entries.get(key) ?? { page, prefix: String(this.prefixes++) };
    if (entry.page === page && !this.keys.has(page)) {
      this.entries.set(key, entry);
      this.keys.set(page, key);
    }
    return entry.prefix;
  }

  remove(page: number): PrefixEntry | undefined {
    const key = this.keys.get(page) ?? '';
    const entry = this.entries.get(key);
    this.entries.delete(key);
    this.keys.delete(page);
    return entry;
  }
}
