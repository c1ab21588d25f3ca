import type { Model } from '../../contract/model';
import { bookkeepingRules } from './bookkeeping';
import { exactnessRules } from './exactness';
import { failureRules } from './failure';
import { insideRules } from './inside';
import { poolingRules } from './pooling';
import { check, Probe } from './probe';
import { savedCacheRules } from './saved-cache';

/** One rule of the contract, for any test runner. */
export interface ConformanceCheck {
  /** The rule. */
  readonly name: string;
  /** Loads a model, tries the rule and disposes of the model. It rejects if the rule is broken or the cache leaks. */
  readonly run: () => Promise<void>;
}

/**
 * The rules that every backend keeps.
 *
 * @param load - Gives a fresh model with a context of at least 64 tokens. One that cannot generate is held only to
 * the rules of pooling.
 * @param seed - Chooses the tokens. A failure states it.
 */
export function conformanceSuite(load: () => Promise<Model>, seed = 1): ConformanceCheck[] {
  return Object.entries({
    ...exactnessRules,
    ...insideRules,
    ...poolingRules,
    ...savedCacheRules,
    ...bookkeepingRules,
    ...failureRules,
  }).map(([name, rule]) => ({
    name,
    async run() {
      const probe = new Probe(await load(), seed);
      try {
        const applies = probe.model.info.generates !== false || name in poolingRules;
        if (applies) await rule(probe);
        probe.disposeSequences();
        const { pages, states } = probe.model.cacheUsage();
        check(pages === 0, 'pages are in use after every sequence was disposed');
        check(states === 0, 'states are in use after every sequence was disposed');
      } catch (cause) {
        throw new Error(`Broken with seed ${seed}: ${name} (${String(cause)})`, { cause });
      } finally {
        await probe.model.dispose();
      }
    },
  }));
}
