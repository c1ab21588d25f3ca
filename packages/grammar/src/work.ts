import { runInSlices as runSliced, type Work } from '@tokenstep/core/authoring';
import { Budget, LIMITS, tooLarge } from './limits';

export { runAtOnce, type Work } from '@tokenstep/core/authoring';

export function* inOneStep<Result>(compute: () => Result): Work<Result> {
  const result = compute();
  yield;
  return result;
}

/** Runs work in slices, and counts its steps. */
export function runInSlices<Result>(work: Work<Result>, budget = new Budget()): Promise<Result> {
  return runSliced(counted(work, budget));
}

function* counted<Result>(work: Work<Result>, budget: Budget): Work<Result> {
  const advance = (): IteratorResult<undefined, Result> => work.next();
  for (;;) {
    const step = budget.run(advance);
    if (step.done) return step.value;
    if (budget.total > LIMITS.stepsToCompile) throw tooLarge(LIMITS.stepsToCompile, 'steps to compile');
    yield;
  }
}
