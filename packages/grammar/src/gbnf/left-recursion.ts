import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import type { Work } from '../work';
import type { Expression } from './parser';
import type { Rule } from './rules';

/** Turns the parts of one GBNF grammar into languages. */
export interface Builder {
  readonly languages: Languages;
  rule(name: string): Rule;
  /** A reference to a rule's texts, without the empty one. */
  nonEmpty(rule: Rule): Language;
  build(node: Expression): Language;
}

/**
 * Non-empty texts, sorted by how they begin. For each left-recursive rule, it has what follows that rule in the texts
 * that begin with it. Under `undefined` it has all the other texts, whole.
 */
type Beginnings = Map<Rule | undefined, Language>;

/**
 * Rewrites rules so that none can begin with itself, or working out its edges would never end. The rules are solved
 * like equations: each has the earlier ones substituted at its front, and then `a ::= a x | y` becomes `a ::= y x*`.
 *
 * @returns The non-empty texts of each rule.
 */
export function* removeLeftRecursion(builder: Builder, rules: readonly Rule[]): Work<Map<Rule, Language>> {
  const { languages } = builder;

  /** Adds the texts of `from` to `into`, each followed by `rest`. */
  function add(into: Beginnings, from: Beginnings, rest: Language): Beginnings {
    for (const [first, later] of from)
      into.set(first, languages.or([into.get(first) ?? languages.none, languages.then(later, rest)]));
    return into;
  }

  function beginningsOf(node: Expression): Beginnings {
    const found: Beginnings = new Map();
    if (node.kind === 'name') {
      const rule = builder.rule(node.name);
      return rule.isLeftRecursive ? found.set(rule, languages.empty) : found.set(undefined, builder.nonEmpty(rule));
    }
    if (node.kind === 'repeat') {
      const more = languages.repeat(builder.build(node.of), Math.max(0, node.min - 1), node.max - 1);
      return add(found, beginningsOf(node.of), more);
    }
    if (node.kind !== 'choice') {
      const language = builder.build(node);
      return language.hasEmpty ? found : found.set(undefined, language);
    }
    for (const items of node.alternatives) {
      const built = items.map((item) => builder.build(item));
      for (const [index, item] of items.entries()) {
        add(found, beginningsOf(item), languages.sequence(built.slice(index + 1)));
        if (!built[index].hasEmpty) break;
      }
    }
    return found;
  }

  const solved = new Map<Rule, Beginnings>();
  const bodies = new Map<Rule, Language>();
  for (const rule of rules) {
    const beginnings = beginningsOf(rule.body);
    // A solved rule begins only with later ones, so one pass in order removes them all.
    languages.budget.spend(solved.size / 32);
    for (const [earlier, itsBeginnings] of solved) {
      const rest = beginnings.get(earlier);
      if (!rest) continue;
      beginnings.delete(earlier);
      add(beginnings, itsBeginnings, rest);
    }
    const loop = languages.repeat(beginnings.get(rule) ?? languages.none, 0);
    beginnings.delete(rule);
    const solution = add(new Map(), beginnings, loop);
    solved.set(rule, solution);
    const alternatives = Array.from(solution, ([first, rest]) =>
      first ? languages.then(builder.nonEmpty(first), rest) : rest,
    );
    bodies.set(rule, languages.or(alternatives));
    yield;
  }
  return bodies;
}
