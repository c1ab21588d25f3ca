import type { Model } from '@tokenstep/core';
import { scriptedBackend, STOP_TOKEN } from '@tokenstep/core/testing';
import { seededRandom } from '../../core/src/testing/random';
import { compileGrammar, type Constraint, type GrammarSource } from '../src';

/** A model with a token for each byte. */
export const bytes = await scriptedBackend().load('any');

export function allowed(model: Model, { processor }: Constraint, history: readonly number[]): number[] {
  const logits = new Float32Array(model.info.vocabSize);
  processor(logits, history, { promptLength: 0 });
  return [...logits.keys()].filter((token) => logits[token] === 0);
}

/** Whether the masks let a text through, byte by byte, and then let it end. */
export function accepts(constraint: Constraint, text: string): boolean {
  const tokens = [...Buffer.from(text), STOP_TOKEN];
  return tokens.every((token, index) => {
    const logits = new Float32Array(STOP_TOKEN + 1);
    constraint.processor(logits, tokens.slice(0, index), { promptLength: 0 });
    return logits[token] === 0;
  });
}

export async function acceptedOf(source: GrammarSource, texts: readonly string[]): Promise<string[]> {
  using grammar = await compileGrammar(bytes, source);
  return texts.filter((text) => accepts(grammar, text));
}

export function tokensOf(mask: Uint32Array): number[] {
  const tokens: number[] = [];
  mask.forEach((word, index) => {
    for (let bit = 0; word !== 0 && bit < 32; bit++) if (word & (1 << bit)) tokens.push(32 * index + bit);
  });
  return tokens;
}

/** Every text that the masks allow with at most `longest` bytes, and whether there are longer ones. A dead end throws. */
export function enumerate(constraint: Constraint, longest = 2000) {
  const texts: string[] = [];
  let hasMore = false;
  const waiting: number[][] = [[]];
  for (let tokens; (tokens = waiting.pop());) {
    const next = tokensOf(constraint.mask(tokens));
    if (next.length === 0) throw new Error(`A dead end after ${Buffer.from(tokens)}`);
    for (const token of next) {
      if (token === STOP_TOKEN) texts.push(Buffer.from(tokens).toString());
      else if (tokens.length < longest) waiting.push([...tokens, token]);
      else hasMore = true;
    }
  }
  return { texts: texts.sort(), hasMore };
}

const ENDINGS = ['"', "'", ']', '}', ')', '>', '@', '\n</parameter>', ']]>'];

/**
 * Random tokens that the masks allow, to the end of a text, for a model whose first tokens are bytes. Now and then it
 * tries to close something, or to write a piece of `source`, where the words that a pattern wants are to be found.
 * Undefined if the text grows longer than `longest` all the same. A dead end throws.
 */
export function walk(
  model: Model,
  constraint: Constraint,
  seed: number,
  source: unknown = '',
  { longest = 5000, endings = [] as readonly string[] } = {},
) {
  const closers = [[STOP_TOKEN], ...[...ENDINGS, ...endings].map((text) => [...Buffer.from(text)])];
  const random = seededRandom(seed);
  const pick = <Item>(items: readonly Item[]) => items[random(items.length)];
  const words = (JSON.stringify(source).match(/\w+/g) ?? []).map((word) => [...Buffer.from(word)]);
  const tokens: number[] = [];
  for (let wanted: number[] = []; tokens.length < longest;) {
    const all = tokensOf(constraint.mask(tokens));
    if (all.length === 0) throw new Error(`A dead end after ${model.tokenizer.decode(tokens)}`);
    if (!all.includes(wanted[0])) {
      const isLate = tokens.length > 100 + random(200);
      const possible = closers.filter(([first]) => all.includes(first));
      if (possible.length > 0 && random(4) < (isLate ? 3 : 1)) wanted = [...pick(possible)];
      else wanted = words.length > 0 && random(isLate ? 2 : 8) === 0 ? [...pick(words)] : [];
    }
    const token = all.includes(wanted[0]) ? (wanted.shift() as number) : pick(all);
    if (token === STOP_TOKEN) return tokens;
    tokens.push(token);
  }
  return undefined;
}

/** Texts that the grammar makes, each of which is checked to be UTF-8. None is dropped: an unfinished one throws. */
export async function samples(source: GrammarSource, count: number): Promise<string[]> {
  using grammar = await compileGrammar(bytes, source);
  const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
  return Array.from({ length: count }, (_, seed) => {
    const tokens = walk(bytes, grammar, seed, source);
    if (!tokens) throw new Error(`Walk ${seed} through ${JSON.stringify(source)} did not finish`);
    return decoder.decode(Uint8Array.from(tokens));
  });
}
