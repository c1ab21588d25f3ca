import type { Token } from '../../contract/token';

/** The tokens from position 0 to the end of some page. Each cache group looks up what it has kept for them by this. */
export interface Prefix {
  readonly name: string;
  readonly key: string;
  /** The prefix that is one page shorter. */
  readonly parent?: Prefix;
  /** How many sequences, longer prefixes and cache groups refer to it. */
  users: number;
}

/** Gives equal runs of tokens the same {@link Prefix}, for as long as anything refers to it. */
export class PrefixIndex {
  private readonly prefixes = new Map<string, Prefix>();
  private made = 0;

  /**
   * What a prefix is looked up by: the one before it, or else a partition of the cache, and its last page of tokens. No
   * hash is involved, so nothing collides: only the name of a partition starts with a quote.
   */
  static keyOf(parent: Prefix | undefined, cacheKey: string, tokens: readonly Token[]): string {
    return `${parent?.name ?? JSON.stringify(cacheKey)}:${tokens.join()}`;
  }

  find(key: string): Prefix | undefined {
    return this.prefixes.get(key);
  }

  /** The caller must `retain` a prefix that is new. */
  findOrAdd(key: string, parent: Prefix | undefined): Prefix {
    let prefix = this.prefixes.get(key);
    if (!prefix) {
      prefix = { name: String(this.made++), key, parent, users: 0 };
      this.prefixes.set(key, prefix);
      this.retain(parent);
    }
    return prefix;
  }

  retain(prefix: Prefix | undefined): void {
    if (prefix) prefix.users++;
  }

  release(prefix: Prefix | undefined): void {
    for (let next = prefix; next && --next.users === 0; next = next.parent) this.prefixes.delete(next.key);
  }
}
