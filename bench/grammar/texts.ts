import { readFileSync } from 'node:fs';
import { scriptedBackend, STOP_TOKEN } from '@tokenstep/core/testing';
import { compileGrammar, type Constraint } from '@tokenstep/grammar';
import { seededRandom } from '../../packages/core/src/testing/random';

export interface NamedSchema {
  readonly id: string;
  readonly schema: object;
}

export const PROSE = readFileSync(new URL('../prompts/prose.txt', import.meta.url), 'utf8').replace(/[^\w.,]+/g, ' ');

const LONGEST = 1000;
const [SPACE, QUOTE] = [0x20, 0x22];
const PRINTABLE = Array.from({ length: 0x5f }, (_, index) => SPACE + index);

/** A model with a token for each byte. */
const byteModel = await scriptedBackend().load('any');

/** The beginning of a text that a grammar allows: a few words of prose wherever they fit, and seeded choices elsewhere. */
export function textOf(grammar: Constraint, seed: number): string {
  const random = seededRandom(seed);
  const bytes: number[] = [];
  let inProse = random(PROSE.length);
  while (bytes.length < LONGEST) {
    const mask = grammar.mask(bytes);
    const isAllowed = (byte: number): boolean => (mask[byte >> 5] & (1 << byte)) !== 0;
    const choices = PRINTABLE.filter(isAllowed);
    if (choices.length === 0 || isAllowed(STOP_TOKEN)) break;
    const letter = PROSE.charCodeAt(inProse++ % PROSE.length);
    const endsString = letter === SPACE && choices.length > 20 && isAllowed(QUOTE) && random(4) === 0;
    if (endsString) bytes.push(QUOTE);
    else bytes.push(choices.length > 20 && isAllowed(letter) ? letter : choices[random(choices.length)]);
  }
  return Buffer.from(bytes).toString();
}

/** The schemas that compile, each with a text. */
export async function withTexts(schemas: readonly NamedSchema[]): Promise<(NamedSchema & { text: string })[]> {
  const cases = [];
  for (const [seed, { id, schema }] of schemas.entries()) {
    const grammar = await compileGrammar(byteModel, { schema }).catch(() => undefined);
    if (grammar) cases.push({ id, schema, text: textOf(grammar, seed) });
    grammar?.dispose();
  }
  return cases;
}
