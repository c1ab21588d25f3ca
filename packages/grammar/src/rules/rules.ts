import { TokenstepError } from '@tokenstep/core';
import { Budget } from './budget';
import type { Range } from './char-set';

export interface Rule {
  readonly name: string;
  alternatives: Item[][];
}

/** A literal text, one byte from some ranges, or a rule. */
export type Item = string | { readonly bytes: readonly Range[] } | Rule;

/** A longer repetition is made of blocks of this many, so that its rules grow with the logarithm of its count. */
const BLOCK = 32;

const isRule = (item: Item): item is Rule => typeof item === 'object' && 'name' in item;

/**
 * A context-free grammar over bytes, which prints as XGrammar's EBNF. It uses only literals, classes of bytes and
 * references, since XGrammar gets classes beyond ASCII wrong, and takes seconds over a counted repetition.
 */
export class Rules {
  private readonly byKey = new Map<string, Rule>();
  private readonly pending: [Rule, () => Item[][]][] = [];
  private readonly count = new Budget(8192, 'rules');
  private readonly size = new Budget(100_000, 'symbols');

  /** The one rule for `key`. `make` is called later, so it may refer to the rule, and nesting takes no stack. */
  define(key: string, make: () => Item[][]): Rule {
    let rule = this.byKey.get(key);
    if (!rule) {
      this.count.spend();
      this.byKey.set(key, (rule = { name: `r${this.byKey.size}`, alternatives: [] }));
      this.pending.push([rule, make]);
    }
    return rule;
  }

  choice(...alternatives: Item[][]): Rule {
    return this.define(`choice ${this.byKey.size}`, () => alternatives);
  }

  repeat(rule: Rule, min: number, max = Infinity): Rule {
    return this.define(`${rule.name}{${min},${max}`, () => {
      if (min > max) return [];
      if (max === 0) return [[]];
      if (min > BLOCK || (min === 0 && max > BLOCK && max < Infinity)) return this.repeatBlocks(rule, min, max);
      const more = [rule, this.repeat(rule, Math.max(0, min - 1), max - 1)];
      return min > 0 ? [more] : [[], more];
    });
  }

  /** Leaves out whatever cannot be finished, so that no generation comes to a dead end. */
  print(root: Rule): string {
    for (const [rule, make] of this.pending) {
      rule.alternatives = make();
      for (const item of rule.alternatives.flat()) this.size.spend(typeof item === 'string' ? item.length : 1);
    }
    const finishable = this.finishable();
    if (!finishable.has(root)) {
      throw new TokenstepError('INVALID_GRAMMAR', 'The grammar allows no text at all: remove what contradicts.');
    }
    const lines = [`root ::= ${root.name}`];
    const reached = new Set([root]);
    for (const { name, alternatives } of reached) {
      const kept = alternatives.filter((items) => items.filter(isRule).every((rule) => finishable.has(rule)));
      for (const rule of kept.flat().filter(isRule)) reached.add(rule);
      const printed = kept.map((items) => items.map(printItem).join(' ') || '""');
      if (
        printed.length > 1 &&
        kept.some((items) => items.some((item) => typeof item === 'string' && item.length > 1))
      ) {
        // XGrammar merges the states of a rule's literals wrongly, so each gets a rule that it does not inline.
        printed.forEach((text, index) =>
          lines.push(`${name}-${index} ::= ${name}-${index}-0`, `${name}-${index}-0 ::= ${text}`),
        );
        lines.push(`${name} ::= ${printed.map((_, index) => `${name}-${index}`).join(' | ')}`);
      } else {
        lines.push(`${name} ::= ${printed.join(' | ')}`);
      }
    }
    return lines.join('\n');
  }

  private repeatBlocks(rule: Rule, min: number, max: number): Item[][] {
    const block = this.repeat(rule, BLOCK, BLOCK);
    const blocks = Math.floor((min || max) / BLOCK);
    const whole = [this.repeat(block, blocks, blocks), this.repeat(rule, min % BLOCK, max - blocks * BLOCK)];
    return min > 0 ? [whole] : [whole, [this.repeat(block, 0, blocks - 1), this.repeat(rule, 0, BLOCK - 1)]];
  }

  private finishable(): Set<Rule> {
    const found = new Set<Rule>();
    const waiting = new Map(this.pending.map(([rule]) => [rule, [] as { owner: Rule; needs: Set<Rule> }[]]));
    for (const [owner] of this.pending) {
      for (const items of owner.alternatives) {
        const needs = new Set(items.filter(isRule));
        if (needs.size === 0) found.add(owner);
        for (const rule of needs) waiting.get(rule)?.push({ owner, needs });
      }
    }
    for (const rule of found) {
      for (const { owner, needs } of waiting.get(rule) ?? [])
        if (needs.delete(rule) && needs.size === 0) found.add(owner);
    }
    return found;
  }
}

function printItem(item: Item): string {
  if (isRule(item)) return item.name;
  if (typeof item === 'string')
    return `"${item.replace(/[^ !#-[\]-~\x80-\u{10ffff}]/gu, (char) => hex(char.charCodeAt(0)))}"`;
  // XGrammar would take a class of one member for a character, and encode it again.
  const [[first, last]] = item.bytes;
  const ranges =
    item.bytes.length === 1 && first === last && first > 0x7f ? [...item.bytes, ...item.bytes] : item.bytes;
  return `[${ranges.map(([low, high]) => `${hex(low)}-${hex(high)}`).join('')}]`;
}

const hex = (code: number): string => `\\u${code.toString(16).padStart(4, '0')}`;
