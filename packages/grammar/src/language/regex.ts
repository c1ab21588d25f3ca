import { RegExpParser, type AST } from '@eslint-community/regexpp';
import { TokenstepError, type ErrorCode } from '@tokenstep/core';
import { checkLength, LIMITS } from '../limits';
import { charsOf, invert, union, type CharSet } from './char-set';
import type { Language } from './language';
import { Languages } from './languages';

const span = (range: string): CharSet => [[range.charCodeAt(0), range.charCodeAt(2)]];

const CLASSES = {
  any: invert(charsOf('\n\r\u2028\u2029')),
  digit: span('0-9'),
  word: union(['0-9', 'A-Z', '_-_', 'a-z'].flatMap(span)),
  space: union([
    ...['\t-\r', '\u2000-\u200a'].flatMap(span),
    ...charsOf(' \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff'),
  ]),
};

/** How a regular expression is used. */
export interface RegexUse {
  /** Whether it must match the whole text, or only some part of it. */
  readonly isWhole: boolean;
  /** What an error calls it, and the code of that error. */
  readonly name: string;
  readonly code: ErrorCode;
}

const WHOLE: RegexUse = { isWhole: true, name: 'The regular expression', code: 'INVALID_GRAMMAR' };

/** The texts that a JavaScript regular expression matches. */
export function regexLanguage(languages: Languages, source: string, use = WHOLE): Language {
  const { empty, none, all, anyChar } = languages;
  const refuse = (problem: string): never => {
    throw new TokenstepError(use.code, `${use.name} ${problem}: rewrite it.`);
  };
  const unsupported = ({ raw }: AST.Node): never => refuse(`has ${raw.slice(0, 60)} where it cannot be enforced`);

  function setOf(node: AST.Node): CharSet {
    if (node.type === 'Character') return [[node.value, node.value]];
    if (node.type === 'CharacterClassRange') return [[node.min.value, node.max.value]];
    if (node.type === 'CharacterClass') {
      const set = union(node.elements.flatMap(setOf));
      return node.negate ? invert(set) : set;
    }
    if (node.type !== 'CharacterSet' || node.kind === 'property') return unsupported(node);
    return node.kind !== 'any' && node.negate ? invert(CLASSES[node.kind]) : CLASSES[node.kind];
  }

  /**
   * `node` and then `rest`. An assertion needs to know its place: `rest` is undefined inside a loop, where it is not all
   * that follows, and `isAtStart` is undefined where it depends on the text.
   */
  function build(node: AST.Node, rest: Language | undefined, isAtStart?: boolean): Language {
    switch (node.type) {
      case 'Pattern':
      case 'Group':
      case 'CapturingGroup':
        if ('modifiers' in node && node.modifiers) return unsupported(node);
        // Only an assertion needs `rest` inside the group, where each alternative would have a copy of it.
        if (rest && node.type !== 'Pattern' && !hasAssertion(node)) return languages.then(build(node, undefined), rest);
        return languages.or(node.alternatives.map((each) => build(each, rest, isAtStart)));
      case 'Alternative': {
        if (!rest) return languages.sequence(node.elements.map((each) => build(each, undefined)));
        const first = node.elements.findIndex(({ type }) => type !== 'Assertion');
        const place = (index: number): boolean | undefined => (first < 0 || index <= first ? isAtStart : undefined);
        return node.elements.reduceRight((later, each, index) => build(each, later, place(index)), rest);
      }
      case 'Quantifier':
        if (rest && node.min === 0 && node.max === 1 && hasAssertion(node))
          return languages.or([rest, build(node.element, rest, isAtStart)]);
        return languages.then(languages.repeat(build(node.element, undefined), node.min, node.max), rest ?? empty);
      case 'Assertion':
        return rest ? assert(node, rest, isAtStart) : unsupported(node);
      default:
        return languages.then(languages.chars(setOf(node)), rest ?? empty);
    }
  }

  function assert(node: AST.Assertion, rest: Language, isAtStart?: boolean): Language {
    if (node.kind === 'end') return rest.hasEmpty ? empty : none;
    if (node.kind === 'start' && isAtStart !== undefined) return isAtStart ? rest : none;
    if (node.kind !== 'lookahead') return unsupported(node);
    const ahead = languages.or(node.alternatives.map((each) => build(each, all, isAtStart)));
    return languages.and([node.negate ? languages.not(ahead) : ahead, rest]);
  }

  checkLength(source, LIMITS.patternLength);
  const pattern = parse(source, true) ?? parse(source, false) ?? refuse('is not a regular expression of JavaScript');
  if (use.isWhole) return build(pattern, empty, true);
  const [first, later] = [true, false].map((isAtStart) => build(pattern, all, isAtStart));
  return first === later
    ? languages.then(all, first)
    : languages.or([first, languages.sequence([anyChar, all, later])]);
}

/** Holds only the fixed patterns of this package. A language never changes, so all grammars can share them. */
const builtIns = new Map<string, Language>();

/** A regular expression of this package's own, which is built only once. */
export function builtIn(source: string): Language {
  let language = builtIns.get(source);
  if (!language) builtIns.set(source, (language = regexLanguage(new Languages(), source)));
  return language;
}

function hasAssertion(node: AST.Node): boolean {
  if (node.type === 'Quantifier') return hasAssertion(node.element);
  if (node.type === 'Alternative') return node.elements.some(hasAssertion);
  if (node.type === 'Group' || node.type === 'CapturingGroup') return node.alternatives.some(hasAssertion);
  return node.type === 'Assertion';
}

/** Many patterns in use have escapes, such as `\_`, that only the older syntax allows. */
function parse(source: string, unicode: boolean): AST.Pattern | undefined {
  try {
    return new RegExpParser().parsePattern(source, 0, source.length, { unicode });
  } catch {
    return undefined;
  }
}
