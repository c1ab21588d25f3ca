import { oneOfTexts } from '../language/dictionary';
import { deferred } from '../language/edges';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import type { Work } from '../work';
import { removeLeftRecursion, type Builder } from './left-recursion';
import { parseGbnf, type Expression } from './parser';
import { analyseRules, type Rule } from './rules';

/** The `root` rule of a grammar in GBNF. */
export function* gbnfLanguage(languages: Languages, source: string): Work<Language> {
  const rules = yield* analyseRules(yield* parseGbnf(source), languages.budget);
  const bodies = new Map<Rule, Language>();
  const references = new Map<Rule, Language>();

  const builder: Builder = {
    languages,
    rule: (name) => rules.get(name) as Rule,
    nonEmpty(rule) {
      if (!rule.hasNonEmpty) return languages.none;
      const reference = references.get(rule) ?? deferred(languages, false, () => bodies.get(rule) as Language);
      references.set(rule, reference);
      return reference;
    },
    build,
  };

  function build(node: Expression): Language {
    switch (node.kind) {
      case 'text':
        return languages.cached(`'${node.text}`, () => languages.text(node.text));
      case 'chars':
        return languages.chars(node.set);
      case 'repeat':
        return languages.repeat(build(node.of), node.min, node.max);
      case 'name': {
        const rule = builder.rule(node.name);
        return languages.or([builder.nonEmpty(rule), rule.hasEmpty ? languages.empty : languages.none]);
      }
      case 'choice': {
        // A list of words may be very long.
        const words: string[] = [];
        const others: Language[] = [];
        for (const items of node.alternatives) {
          if (items.length === 1 && items[0].kind === 'text') words.push(items[0].text);
          else others.push(languages.sequence(items.map(build)));
        }
        return languages.or([oneOfTexts(languages, words), ...others]);
      }
    }
  }

  const leftRecursive: Rule[] = [];
  for (const rule of rules.values()) {
    if (rule.isLeftRecursive) leftRecursive.push(rule);
    else bodies.set(rule, build(rule.body));
    yield;
  }
  for (const [rule, body] of yield* removeLeftRecursion(builder, leftRecursive)) bodies.set(rule, body);
  return build({ kind: 'name', name: 'root' });
}
