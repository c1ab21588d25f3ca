import { TokenstepError, type Model } from '@tokenstep/core';
import { createConstraint, type Compiled } from './constraint';
import type { Language } from './language/language';
import { Languages } from './language/languages';
import { isLive } from './language/liveness';
import { Cursors } from './matcher/cursors';
import { Matcher } from './matcher/matcher';
import { readVocabulary, type Vocabulary } from './matcher/vocabulary';
import { runInSlices, type Work } from './work';

/** What the grammars of one model hold. */
export interface GrammarUsage {
  /** Compiled grammars in the cache, at most 32. The least recently used goes first. */
  readonly cached: number;
  /** Places in a grammar that constraints keep until they are disposed of. */
  readonly matchers: number;
  /** An estimate of the memory of the cached grammars. */
  readonly bytes: number;
}

/** A grammar that is ready to be compiled. */
export interface Definition {
  /** Two definitions with the same key have the same language. */
  readonly key: string;
  /** For a reply: the literal text of its format, whose markers may be written with their special tokens. */
  readonly replyLiterals?: readonly string[];
  build(languages: Languages): Work<Language>;
}

const MAX_CACHED = 32;

const caches = new WeakMap<Model, GrammarCache>();

/** The compiled grammars of one model. They are collected with the model. */
export class GrammarCache {
  private vocabulary?: Promise<Vocabulary>;
  /** The least recently used first. */
  private readonly matchers = new Map<string, Matcher>();
  private readonly counts = { cursors: 0 };

  private constructor(private readonly model: Model) {}

  static of(model: Model): GrammarCache {
    const cache = caches.get(model) ?? new GrammarCache(model);
    caches.set(model, cache);
    return cache;
  }

  get usage(): GrammarUsage {
    const bytes = [...this.matchers.values()].reduce((sum, matcher) => sum + matcher.bytes, 0);
    return { cached: this.matchers.size, matchers: this.counts.cursors, bytes };
  }

  async get(definition: Definition): Promise<Compiled> {
    const { matchers } = this;
    const { key, replyLiterals } = definition;
    const matcher = matchers.get(key) ?? (await this.compile(definition));
    matchers.delete(key);
    matchers.set(key, matcher);
    if (matchers.size > MAX_CACHED) matchers.delete(matchers.keys().next().value as string);
    return createConstraint(this.model, matcher, new Cursors(matcher, this.counts), replyLiterals);
  }

  private async compile(definition: Definition): Promise<Matcher> {
    const languages = new Languages();
    const root = await runInSlices(definition.build(languages), languages.budget);
    if (!languages.budget.run(() => isLive(languages, root)))
      throw new TokenstepError('INVALID_GRAMMAR', 'The grammar allows no text at all: remove what contradicts.');
    this.vocabulary ??= runInSlices(readVocabulary(this.model));
    return new Matcher(languages, root, await this.vocabulary);
  }
}
