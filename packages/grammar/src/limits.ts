import { TokenstepError } from '@tokenstep/core';

/** The bounds on a grammar, which may come from a client and runs on the event loop. `docs/limits.md` lists them. */
export const LIMITS = {
  /** Characters in the JSON of a schema, of a list of choices or of a reply's tools. */
  jsonLength: 2_000_000,
  /** Characters in a GBNF grammar. */
  gbnfLength: 500_000,
  /** Characters in a regular expression. */
  patternLength: 30_000,
  /** How far groups, and the combinations of a schema, may nest. */
  depth: 64,
  /** The alternatives that the choices of a schema multiply out to, for one value. */
  alternatives: 2048,
  /** The numbers that an item may be, if the items must differ. */
  uniqueNumbers: 4096,
  /** Steps that cannot be interrupted: one part of compiling, one token or one mask. */
  stepsAtOnce: 60_000,
  /** Of those, the steps to find out whether some patterns and lengths have a text in common. They are slow ones. */
  stepsToSearch: 20_000,
  /** Steps to compile a grammar. */
  stepsToCompile: 2_000_000,
} as const;

export function tooLarge(limit: number, unit: string): TokenstepError {
  return new TokenstepError('INVALID_GRAMMAR', `The grammar needs more than ${limit} ${unit}: make it simpler.`);
}

export function checkDepth(depth: number): void {
  if (depth > LIMITS.depth) throw tooLarge(LIMITS.depth, 'levels of nesting');
}

export function checkLength(text: string, limit: number): void {
  if (text.length > limit) throw tooLarge(limit, 'characters');
}

/** Counts the work of one grammar. A step is about what it takes to build one small language. */
export class Budget {
  private spent = 0;
  private spentEarlier = 0;

  /** Every step so far. */
  get total(): number {
    return this.spentEarlier + this.spent;
  }

  spend(steps = 1): void {
    this.spent += steps;
    if (this.spent > LIMITS.stepsAtOnce) throw tooLarge(LIMITS.stepsAtOnce, 'steps at once');
  }

  /** Runs work that cannot be interrupted, with a fresh allowance. */
  run<T>(work: () => T): T {
    this.spentEarlier = this.total;
    this.spent = 0;
    try {
      return work();
    } catch (cause) {
      // The stack has overflowed. Results are remembered only once they are whole, so nothing is spoilt.
      if (!(cause instanceof RangeError)) throw cause;
      throw new TokenstepError('INVALID_GRAMMAR', 'The grammar is too deep to follow: make it simpler.', { cause });
    }
  }
}
