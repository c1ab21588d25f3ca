import { beforeEach, inject } from 'vitest';

/** Skips the enclosing suite's tests, with the reason, when the real models could not be downloaded. */
export function needsRealModels() {
  beforeEach(({ skip }) => skip(inject('downloadProblem') !== '', inject('downloadProblem')));
}
