import { TokenstepError } from '@tokenstep/core';
import { parseGbnf, type Expression } from './gbnf-parser';
import type { Language } from './languages';
import type { Item, Rule } from './rules';
import type { Speller } from './speller';

/** How many expressions a loop may have and still become one automaton. */
const MAX_REGULAR = 48;

/** The `root` rule of a grammar in GBNF. */
export function gbnfRule(speller: Speller, source: string): Rule {
  const { rules, languages } = speller;
  const defined = parseGbnf(source);

  function lookUp(name: string): Expression {
    const body = defined.get(name);
    if (!body) throw new TokenstepError('INVALID_GRAMMAR', `The GBNF has no rule ${name}: define it.`);
    return body;
  }

  /** The language of a small expression that does not recur. As an automaton, its masks are worked out beforehand. */
  function regular(whole: Expression): Language | undefined {
    let size = 0;
    function visit(node: Expression): Language {
      if (++size > MAX_REGULAR) return languages.none;
      if (node.kind === 'text') return languages.text(node.text);
      if (node.kind === 'chars') return languages.chars(node.set);
      if (node.kind === 'name') return visit(lookUp(node.name));
      if (node.kind === 'choice')
        return languages.or(...node.alternatives.map((items) => languages.then(...items.map(visit))));
      size += node.max < Infinity ? node.max : node.min;
      return languages.repeat(visit(node.of), node.min, node.max);
    }
    const language = visit(whole);
    return size > MAX_REGULAR ? undefined : language;
  }

  const alternativesOf = (node: Expression): Item[][] =>
    node.kind === 'choice' ? node.alternatives.map((items) => items.map(itemOf)) : [[itemOf(node)]];

  const named = (name: string): Rule => rules.define(`gbnf ${name}`, () => alternativesOf(lookUp(name)));

  function itemOf(node: Expression): Item {
    if (node.kind === 'text') return node.text;
    if (node.kind === 'name') return named(node.name);
    if (node.kind === 'chars') return speller.spell(languages.chars(node.set));
    if (node.kind === 'choice') return rules.choice(...alternativesOf(node));
    const language = regular(node);
    return language
      ? speller.spell(language)
      : rules.repeat(rules.choice(...alternativesOf(node.of)), node.min, node.max);
  }

  return named('root');
}
