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

const ENDINGS = ['"', ']', '}', '\n</parameter>', '</function>', '</think>'].map((text) => [...Buffer.from(text)]);

/**
 * Random tokens that the masks allow, to the end of a text, for a model whose first tokens are bytes. Now and then it
 * tries to close something. Undefined if the text grows long. A dead end throws.
 */
export function walk(model: Model, constraint: Constraint, seed: number): number[] | undefined {
  const random = seededRandom(seed);
  const tokens: number[] = [];
  for (let wanted: number[] = []; tokens.length < 400;) {
    const all = allowed(model, constraint, tokens);
    if (all.length === 0) throw new Error(`A dead end after ${model.tokenizer.decode(tokens)}`);
    const endings = [...ENDINGS, [STOP_TOKEN]].filter(([first]) => all.includes(first));
    if (!all.includes(wanted[0]))
      wanted = endings.length > 0 && random(4) === 0 ? [...endings[random(endings.length)]] : [];
    const token = wanted.shift() ?? all[random(all.length)];
    if (token === STOP_TOKEN) return tokens;
    tokens.push(token);
  }
  return undefined;
}

/** Texts that the grammar makes, each of which is checked to be UTF-8. */
export async function samples(source: GrammarSource, count: number): Promise<string[]> {
  using grammar = await compileGrammar(bytes, source);
  const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
  const walks = Array.from({ length: count }, (_, seed) => walk(bytes, grammar, seed));
  return walks.flatMap((tokens) => (tokens ? decoder.decode(Uint8Array.from(tokens)) : []));
}
