import { seededRandom, type Random } from '../../packages/core/src/testing/random';

/** The seeds of `count` cases, times FUZZ_RUNS. Any of them, given as TEST_SEED, comes first. */
export function caseSeeds(count: number) {
  const [first, runs] = [process.env.TEST_SEED, process.env.FUZZ_RUNS].map((value) => Number(value ?? 1));
  return Array.from({ length: Math.ceil(count * runs) }, (_, index) => (first + index * 1_000_003) >>> 0);
}

/** The random choices of one case. */
export class Dice {
  readonly below: Random;

  constructor(seed: number) {
    this.below = seededRandom(seed);
  }

  oneIn(odds: number) {
    return this.below(odds) === 0;
  }

  pick<T>(choices: readonly T[]) {
    return choices[this.below(choices.length)];
  }
}
