import type { Drafter, DraftRequest, Token } from '@tokenstep/core';
import { checkInteger, checkTokens } from '@tokenstep/core/authoring';
import { SEPARATOR, type Corpus, type IndexedCorpus } from './corpus';
import { NgramIndex, type Match } from './ngram-index';

/** Where a lookup drafter looks, besides the prompt and the output. */
export interface LookupOptions {
  /** The fewest tokens that must match for a guess to be made. Default: 2. */
  minMatch?: number;
  /** What the output is expected to be, as text or tokens, such as a file before a small edit. */
  prediction?: string | ArrayLike<Token>;
  /** Earlier answers, from {@link createCorpus}. */
  corpus?: Corpus;
}

interface LookupRun {
  readonly own: NgramIndex;
  readonly predicted: NgramIndex;
}

/**
 * Finds the longest earlier match for the end of the text, and guesses that what followed then follows now. It needs no
 * model, and its cost for each token does not grow with the context. A longer match earns a longer guess.
 */
export function lookupDrafter({ minMatch = 2, prediction = [], corpus }: LookupOptions = {}): Drafter {
  checkInteger('minMatch', minMatch, 1);
  const drafter: Drafter<LookupRun> = {
    name: 'lookup',
    start({ model: { tokenizer, info } }) {
      const predicted = new NgramIndex(minMatch);
      const tokens =
        typeof prediction === 'string'
          ? tokenizer.encode(prediction, { bos: false })
          : checkTokens(prediction, info.vocabSize);
      for (const token of tokens) predicted.push(token);
      return { own: new NgramIndex(minMatch), predicted };
    },
    draft({ history, unchanged, maxTokens }: DraftRequest, { own, predicted }) {
      own.truncate(unchanged);
      while (own.tokens.length < history.length) own.push(history[own.tokens.length]);
      const matches = [
        predicted.find(history),
        own.find(history),
        ...((corpus as IndexedCorpus | undefined)?.find(history) ?? []),
      ];
      const best = matches.reduce((a, b) => (b && b.length > (a?.length ?? minMatch - 1) ? b : a), undefined);
      return best ? continuation(best, Math.min(maxTokens, earned(best.length)), best.tokens === own.tokens) : [];
    },
  };
  return drafter;
}

/** Short matches are often chance, and a wrong guess costs rows. */
function earned(matchLength: number): number {
  return Math.max(1, 2 * matchLength - 3);
}

/** @param repeats - Whether the match is in the text itself, where a guess that reaches the end goes round again. */
function continuation({ tokens, next }: Match, length: number, repeats: boolean): Token[] {
  const guess = tokens.slice(next, next + length);
  for (let index = 0; repeats && guess.length < length; index++) guess.push(guess[index]);
  return guess.includes(SEPARATOR) ? guess.slice(0, guess.indexOf(SEPARATOR)) : guess;
}
