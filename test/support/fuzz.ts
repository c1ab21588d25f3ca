import { TokenstepError } from '@tokenstep/core';
import { expect } from 'vitest';
import { seededRandom, type Random } from '../../packages/core/src/testing/random';

export type { Random };

const [SEED, RUNS] = [process.env.TEST_SEED, process.env.FUZZ_RUNS].map((value) => Number(value ?? 1));

/** The process holds vitest and a few tiny models. */
const MAX_RESIDENT_KIB = 1 << 20;

export interface FuzzOptions {
  /** How many cases to run, times FUZZ_RUNS. */
  cases: number;
  /**
   * The least share of the cases that must run to their end. One that is refused never reaches its assertions, so
   * without this a reader that refused nearly everything would pass. About half of the usual share holds for any seed.
   */
  minAccepted: number;
}

/** Runs random cases, each of which must end with a result or a typed error. Gives the number of results. */
export async function fuzz({ cases, minAccepted }: FuzzOptions, run: (random: Random) => unknown) {
  const seeds = seededRandom(SEED);
  let results = 0;
  for (let index = 0; index < cases * RUNS; index++) {
    try {
      try {
        await run(seededRandom(seeds(2 ** 32)));
        results++;
      } catch (error) {
        if (!(error instanceof TokenstepError)) throw error;
        expect(error.message).toMatch(/^.{1,2000}$/);
      }
      expect(process.resourceUsage().maxRSS).toBeLessThan(MAX_RESIDENT_KIB);
    } catch (cause) {
      throw new Error(`Case ${index} failed. Repeat it with TEST_SEED=${SEED} FUZZ_RUNS=${RUNS}.`, { cause });
    }
  }
  const label = `cases that were accepted, of ${cases * RUNS} with TEST_SEED=${SEED}`;
  expect(results, label).toBeGreaterThanOrEqual(minAccepted * cases * RUNS);
  return results;
}

export const pick = <T>(random: Random, choices: readonly T[]) => choices[random(choices.length)];

/** Stands for arrays too deep for `JSON.stringify`, which {@link stringify} writes out. */
const DEEP = '<deep>';

const NUMBERS = [
  0,
  1,
  2,
  3,
  31,
  64,
  255,
  513,
  65_536,
  2 ** 24 + 1,
  2 ** 31,
  2 ** 32 - 1,
  2 ** 53 - 1,
  -1,
  0.5,
  1e-40,
  1e300,
];
const TEXTS = [
  '',
  ' ',
  '\0',
  '\ud800',
  '__proto__',
  'constructor',
  '../outside.safetensors',
  '(',
  '$`',
  ' '.repeat(1e5),
];
const OTHERS: unknown[] = [
  null,
  true,
  false,
  [],
  {},
  [[]],
  [null],
  { length: 2 ** 31 },
  { toString: 1, valueOf: 1 },
  DEEP,
];

export const stringify = (value: unknown) =>
  JSON.stringify(value ?? null).replaceAll(`"${DEEP}"`, '['.repeat(20_000) + ']'.repeat(20_000));

/** A copy of a JSON value with one part changed. `words` are keys and values that mean something to its reader. */
export function mutate(random: Random, value: unknown, words: readonly string[] = [], depth = 0): unknown {
  const fresh = () => pick(random, pick<unknown[]>(random, [NUMBERS, NUMBERS, TEXTS, OTHERS, [...words, 'a']]));
  if (typeof value === 'object' && value !== null && random(depth === 0 ? 50 : 6) > 0) {
    const entries = Object.entries(value);
    const [at, other] = [random(entries.length || 1), random(entries.length || 1)];
    const action = entries.length === 0 ? 0 : random(10);
    if (action === 0) entries.push([pick(random, [...words, ...words, ...TEXTS]), fresh()]);
    else if (action === 1) entries.splice(at, 1);
    else if (action === 2) entries[at] = [entries[at][0], entries[other][1]];
    else entries[at] = [entries[at][0], mutate(random, entries[at][1], words, depth + 1)];
    return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
  }
  if (typeof value === 'number' && random(2)) return pick(random, [value + 1, value - 1, 2 * value, value >> 1]);
  if (typeof value === 'string' && random(2)) return mutateText(random, value, [...words, ...TEXTS.slice(0, -1)]);
  return typeof value === 'boolean' && random(2) ? !value : fresh();
}

/** Replaces a short stretch of a text with one of `pieces`, with another stretch of it, or with nothing. */
export function mutateText(random: Random, text: string, pieces: readonly string[]) {
  const [at, from] = [random(text.length + 1), random(text.length + 1)];
  const inserted = pick(random, [pick(random, pieces), pick(random, pieces), text.slice(from, from + random(40)), '']);
  return text.slice(0, at) + inserted + text.slice(at + pick(random, [0, 0, 1, random(10)]));
}

/** Changes a byte or a whole field among the first `within` bytes, or cuts the file short. */
export function mutateBytes(random: Random, sound: Buffer, within = sound.length) {
  const [bytes, at] = [Buffer.from(sound), random(Math.max(1, Math.min(within, sound.length - 8)))];
  const action = sound.length < 9 ? 0 : random(8);
  if (action === 0) return bytes.subarray(0, random(2) ? at : random(sound.length + 1));
  if (action < 3) bytes.writeBigInt64LE(BigInt(pick(random, NUMBERS.filter(Number.isSafeInteger))), at);
  else bytes[at] = action < 6 ? random(256) : bytes[at] ^ (1 << random(8));
  return bytes;
}
