import { setImmediate } from 'node:timers/promises';
import { Budget, LIMITS, tooLarge } from './limits';

/** A long computation, which yields wherever it may be interrupted. */
export type Work<Result = void> = Generator<undefined, Result, undefined>;

export function* inOneStep<Result>(compute: () => Result): Work<Result> {
  const result = compute();
  yield;
  return result;
}

export function runAtOnce<Result>(work: Work<Result>): Result {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

const SLICE_MS = 5;

/** Runs work to its end, and lets the event loop have a turn every few milliseconds. */
export async function runInSlices<Result>(work: Work<Result>, budget = new Budget()): Promise<Result> {
  const advance = (): IteratorResult<undefined, Result> => work.next();
  let sliceEnd = performance.now() + SLICE_MS;
  for (;;) {
    const step = budget.run(advance);
    if (step.done) return step.value;
    if (budget.total > LIMITS.stepsToCompile) throw tooLarge(LIMITS.stepsToCompile, 'steps to compile');
    if (performance.now() > sliceEnd) {
      await setImmediate();
      sliceEnd = performance.now() + SLICE_MS;
    }
  }
}
