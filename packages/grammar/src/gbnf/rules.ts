import { TokenstepError } from '@tokenstep/core';
import { isWellFormed } from '../language/char-set';
import { proveAll } from '../language/fixed-point';
import type { Budget } from '../limits';
import type { Work } from '../work';
import type { Expression } from './parser';

export interface Rule {
  readonly body: Expression;
  /** The rules that refer to this one. */
  readonly users: Set<Rule>;
  /** Whether it has the empty text, and whether it has any other. With neither, it can never be finished. */
  hasEmpty: boolean;
  hasNonEmpty: boolean;
  /** Whether following the rules that it can begin with leads round in a circle. */
  isLeftRecursive: boolean;
}

/** The rules that `root` reaches, by name and with `root` first, and what can be known of each before it is built. */
export function* analyseRules(defined: ReadonlyMap<string, Expression>, budget: Budget): Work<Map<string, Rule>> {
  const rules = new Map<string, Rule>();

  function named(name: string): Rule {
    let rule = rules.get(name);
    if (rule) return rule;
    const body = defined.get(name);
    if (!body) throw new TokenstepError('INVALID_GRAMMAR', `The GBNF has no rule ${name}: define it.`);
    rule = { body, users: new Set(), hasEmpty: false, hasNonEmpty: false, isLeftRecursive: true };
    rules.set(name, rule);
    return rule;
  }

  function addUser(node: Expression, user: Rule): void {
    if (node.kind === 'name') named(node.name).users.add(user);
    if (node.kind === 'repeat') addUser(node.of, user);
    if (node.kind === 'choice') for (const items of node.alternatives) for (const item of items) addUser(item, user);
  }

  function hasEmpty(node: Expression): boolean {
    budget.spend(1 / 16);
    if (node.kind === 'name') return named(node.name).hasEmpty;
    if (node.kind === 'repeat') return node.min === 0 || hasEmpty(node.of);
    if (node.kind === 'choice') return node.alternatives.some((items) => items.every(hasEmpty));
    return node.kind === 'text' && node.text === '';
  }

  function hasNonEmpty(node: Expression): boolean {
    budget.spend(1 / 16);
    if (node.kind === 'name') return named(node.name).hasNonEmpty;
    if (node.kind === 'repeat') return node.max > 0 && hasNonEmpty(node.of);
    if (node.kind === 'chars') return node.set.length > 0;
    if (node.kind === 'text') return node.text !== '' && isWellFormed(node.text);
    return node.alternatives.some((items) => {
      const others = items.filter((item) => !hasNonEmpty(item));
      return others.length < items.length && others.every(hasEmpty);
    });
  }

  function isLeftRecursive(node: Expression): boolean {
    budget.spend(1 / 16);
    if (node.kind === 'name') return named(node.name).isLeftRecursive;
    if (node.kind === 'repeat') return isLeftRecursive(node.of);
    if (node.kind !== 'choice') return false;
    return node.alternatives.some((items) => {
      for (const item of items) {
        if (isLeftRecursive(item)) return true;
        if (!hasEmpty(item)) break;
      }
      return false;
    });
  }

  named('root');
  // The map grows while it is read.
  for (const rule of rules.values()) {
    addUser(rule.body, rule);
    yield;
  }
  const reached = [...rules.values()];
  yield* proveAll(reached, (rule) => !rule.hasEmpty && (rule.hasEmpty = hasEmpty(rule.body)));
  yield* proveAll(reached, (rule) => !rule.hasNonEmpty && (rule.hasNonEmpty = hasNonEmpty(rule.body)));
  yield* proveAll(reached, (rule) => rule.isLeftRecursive && !(rule.isLeftRecursive = isLeftRecursive(rule.body)));
  return rules;
}
