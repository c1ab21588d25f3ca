import type { Work } from '../work';

/**
 * Settles a question about rules that refer to each other, such as which have any text. Each is false until `prove`
 * shows it true from what has been shown so far, so a rule that needs itself stays false.
 *
 * @param rules - In the order that they were reached from the root, so that the last ones need the fewest others.
 * @param prove - Tries one rule. It gives true only the first time that it succeeds.
 */
export function* proveAll<Rule extends { readonly users: Iterable<Rule> }>(
  rules: readonly Rule[],
  prove: (rule: Rule) => boolean,
): Work {
  const waiting = new Set(rules.toReversed());
  for (const rule of waiting) {
    waiting.delete(rule);
    if (prove(rule)) for (const user of rule.users) waiting.add(user);
    yield;
  }
}
