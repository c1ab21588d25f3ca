import type { Drafter, DraftRequest, Model, Token } from '@tokenstep/core';
import {
  checkInteger,
  checkOptionNames,
  checkTokens,
  encodeText,
  invalidArgument,
  runInSlices,
  type Work,
} from '@tokenstep/core/authoring';
import { CopyTracker } from './copy-tracker';
import type { Corpus } from './corpus';
import { longestMatch, NgramIndex, type Match } from './ngram-index';

/** Where a lookup drafter looks, besides the prompt and the output. */
export interface LookupOptions {
  /** The fewest tokens that must match for a guess to be made. Default: 2. */
  minMatch?: number;
  /** What the output is expected to be, as text or tokens, such as a file before a small edit. */
  prediction?: string | ArrayLike<Token>;
  /** Earlier answers, from {@link createCorpus} or in a {@link Corpus} of your own. */
  corpus?: Corpus;
}

interface LookupRun {
  readonly own: NgramIndex;
  readonly predicted: NgramIndex;
  readonly copy: CopyTracker;
}

/**
 * Finds the longest earlier match for the end of the text, and guesses that what followed then follows now. It needs no
 * model, and its cost for each token does not grow with the context. A longer match earns a longer guess, and a long
 * copy is followed across a small edit.
 */
export function lookupDrafter(options: LookupOptions = {}): Drafter {
  checkOptionNames('lookupDrafter', options, { minMatch: true, prediction: true, corpus: true });
  const { minMatch = 2, prediction = [], corpus } = options;
  checkInteger('minMatch', minMatch, 1);
  if (corpus && typeof corpus.find !== 'function')
    throw invalidArgument('corpus', 'an object with a find method, as createCorpus gives', corpus);
  /** Generations only read the prediction's index, so they share one. */
  const predictions = new WeakMap<Model, Promise<NgramIndex>>();

  async function indexPrediction({ tokenizer, info }: Model): Promise<NgramIndex> {
    const tokens =
      typeof prediction === 'string'
        ? await encodeText(tokenizer, prediction, { bos: false })
        : checkTokens(prediction, info.vocabSize);
    const index = new NgramIndex(minMatch);
    await runInSlices(catchUp(index, tokens));
    return index;
  }

  const drafter: Drafter<LookupRun> = {
    name: 'lookup',
    async start({ model }) {
      const predicted = predictions.get(model) ?? indexPrediction(model);
      predictions.set(model, predicted);
      return { own: new NgramIndex(minMatch), predicted: await predicted, copy: new CopyTracker() };
    },
    draft({ history, unchanged, maxTokens, signal }: DraftRequest, run) {
      run.own.truncate(unchanged);
      const indexing = catchUp(run.own, history);
      if (indexing.next().done) return guess(history, maxTokens, run);
      return runInSlices(indexing, signal).then(() => guess(history, maxTokens, run));
    },
  };

  function guess(history: readonly Token[], maxTokens: number, { own, predicted, copy }: LookupRun): Token[] {
    const match = copy.follow(history, longestMatch([predicted.find(history), own.find(history)]));
    const inCorpus = corpus?.find(history, maxTokens);
    if (inCorpus && inCorpus.length >= minMatch && inCorpus.length > (match?.length ?? 0))
      return inCorpus.continuation.slice(0, Math.min(maxTokens, earned(inCorpus.length)));
    if (!match) return [];
    return continuation(match, Math.min(maxTokens, earned(match.length)), match.tokens === own.tokens);
  }

  return drafter;
}

/** Indexes those of `tokens` that the index lacks. */
function* catchUp(index: NgramIndex, tokens: readonly Token[]): Work {
  for (let count = 1; index.tokens.length < tokens.length; count++) {
    index.push(tokens[index.tokens.length]);
    if (count % 1024 === 0) yield;
  }
}

/** Short matches are often chance, and a wrong guess costs rows. */
function earned(matchLength: number): number {
  return Math.max(1, 2 * matchLength - 3);
}

/** @param repeats - Whether the match is in the text itself, where a guess that reaches the end goes round again. */
function continuation({ tokens, next }: Match, length: number, repeats: boolean): Token[] {
  const guess = tokens.slice(next, next + length);
  for (let index = 0; repeats && guess.length < length; index++) guess.push(guess[index]);
  return guess;
}
