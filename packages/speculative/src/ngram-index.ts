import type { Token } from '@tokenstep/core';

/** The most earlier places that one search compares, newest first. This is what keeps its cost flat. */
const MAX_PLACES = 32;
/** A match counts as at most this long. */
const MAX_MATCH = 64;

/** A place in some indexed tokens, and how many tokens before it equal the end of the history. */
export interface Match {
  readonly tokens: readonly Token[];
  readonly next: number;
  readonly length: number;
}

/** The longest of some matches, and the first of equals. */
export function longestMatch(matches: readonly (Match | undefined)[]): Match | undefined {
  let longest: Match | undefined;
  for (const match of matches) if (match && match.length > (longest?.length ?? 0)) longest = match;
  return longest;
}

/** A growing list of tokens, in which each run of a few tokens is chained to its earlier occurrences. */
export class NgramIndex {
  readonly tokens: Token[] = [];
  /** A short run finds any match, and a long one finds the best when the short one is too common. */
  private readonly chains: Chain[];

  constructor(private readonly minMatch: number) {
    this.chains = [minMatch + 6, minMatch].map((size) => ({ size, newest: new Map(), earlier: [] }));
  }

  /** A run is indexed once a token follows it, so the end of the list never matches itself. */
  push(token: Token): void {
    const next = this.tokens.length;
    for (const { size, newest, earlier } of this.chains) {
      const hash = hashRun(this.tokens, next, size);
      earlier.push(newest.get(hash) ?? -1);
      newest.set(hash, next);
    }
    this.tokens.push(token);
  }

  truncate(length: number): void {
    for (let next = this.tokens.length - 1; next >= length; next--) {
      for (const { size, newest, earlier } of this.chains) {
        const [hash, before = -1] = [hashRun(this.tokens, next, size), earlier.pop()];
        if (before < 0) newest.delete(hash);
        else newest.set(hash, before);
      }
      this.tokens.pop();
    }
  }

  /** The longest match for the end of `history`, and the newest of equals. */
  find(history: readonly Token[]): Match | undefined {
    const { tokens } = this;
    let best: Match | undefined;
    for (const { size, newest, earlier } of this.chains) {
      let next = newest.get(hashRun(history, history.length, size)) ?? -1;
      for (let tried = 0; next >= 0 && tried < MAX_PLACES; next = earlier[next], tried++) {
        const limit = Math.min(Math.max(MAX_MATCH, this.minMatch), next, history.length);
        let length = 0;
        while (length < limit && tokens[next - 1 - length] === history[history.length - 1 - length]) length++;
        if (length >= this.minMatch && length > (best?.length ?? 0)) best = { tokens, next, length };
      }
    }
    return best;
  }
}

interface Chain {
  readonly size: number;
  /** By the hash of a run: the place after its newest occurrence. */
  readonly newest: Map<number, number>;
  /** By place: the place after the occurrence before, or -1. */
  readonly earlier: number[];
}

function hashRun(tokens: readonly Token[], end: number, size: number): number {
  let hash = 0;
  for (let at = Math.max(0, end - size); at < end; at++)
    hash = Math.imul(hash ^ (hash >>> 15) ^ (tokens[at] + 1), 0x9e3779b1);
  return hash >> 2; // small enough for the engine to keep unboxed
}
