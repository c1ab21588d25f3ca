import type { Token } from '@tokenstep/core';
import { checkInteger, checkOptionNames } from '@tokenstep/core/authoring';
import { longestMatch, NgramIndex } from './ngram-index';

/**
 * Earlier answers for {@link lookupDrafter} to draw on. {@link createCorpus} makes one, or you may write your own. One
 * corpus may serve any number of generations at once.
 */
export interface Corpus {
  /** Adds an answer's tokens. The oldest are forgotten to stay within the limit. */
  add(tokens: ArrayLike<Token>): void;
  /** How many tokens it holds. */
  readonly size: number;
  /**
   * Finds the longest run of its tokens that equals the end of `history`, or gives undefined. It is called before each
   * draft, so it must be quick.
   *
   * @param maxTokens - The most tokens of the continuation that can be used.
   */
  find(history: readonly Token[], maxTokens: number): CorpusMatch | undefined;
}

/** What a {@link Corpus} found. */
export interface CorpusMatch {
  /** How many tokens at the end of the history it matched. A longer match earns a longer draft. */
  readonly length: number;
  /** The tokens that came next in the same answer. */
  readonly continuation: readonly Token[];
}

/** How large a {@link Corpus} may grow. */
export interface CorpusOptions {
  /** Default: 100,000. */
  maxTokens?: number;
}

/** Stands between two answers. It equals no token, so no match or draft runs across it. */
const SEPARATOR = -1;

/** Starts an empty {@link Corpus}. */
export function createCorpus(options: CorpusOptions = {}): Corpus {
  checkOptionNames('createCorpus', options, { maxTokens: true });
  const { maxTokens = 100_000 } = options;
  checkInteger('maxTokens', maxTokens, 2);
  return new IndexedCorpus(maxTokens);
}

/** It is two halves, and drops the older whole when the newer is full, so that nothing is ever indexed twice. */
class IndexedCorpus implements Corpus {
  private halves = [new NgramIndex(2), new NgramIndex(2)];

  constructor(private readonly maxTokens: number) {}

  get size(): number {
    return this.halves[0].tokens.length + this.halves[1].tokens.length;
  }

  add(tokens: ArrayLike<Token>): void {
    for (const token of [...Array.from(tokens), SEPARATOR]) {
      if (this.halves[0].tokens.length === Math.floor(this.maxTokens / 2))
        this.halves = [new NgramIndex(2), this.halves[0]];
      this.halves[0].push(token);
    }
  }

  find(history: readonly Token[], maxTokens: number): CorpusMatch | undefined {
    const match = longestMatch(this.halves.map((half) => half.find(history)));
    if (!match) return undefined;
    const following = match.tokens.slice(match.next, match.next + maxTokens);
    const answerEnd = following.indexOf(SEPARATOR);
    return { length: match.length, continuation: answerEnd < 0 ? following : following.slice(0, answerEnd) };
  }
}
