// Long work on the event loop is cut into slices, so that timers, sockets and streams get their turns in between.

/** A long computation, which yields wherever it may be interrupted. */
export type Work<Result = void> = Generator<undefined, Result, undefined>;

const SLICE_MS = 8;

/** All sliced work shares one slice in each turn of the loop, so that many tasks hold it up no longer than one. */
let sliceEnd: number | undefined;

/** Whether this turn of the event loop has had its share of long work, so that it is time to await {@link nextTurn}. */
export function isSliceOver(): boolean {
  if (sliceEnd !== undefined) return performance.now() > sliceEnd;
  sliceEnd = performance.now() + SLICE_MS;
  inNextTurn(() => (sliceEnd = undefined));
  return false;
}

/** Resolves after all pending promise callbacks, and the input that is waiting. */
export function nextTurn(): Promise<void> {
  return new Promise(inNextTurn);
}

/** Browsers have no `setImmediate`. */
function inNextTurn(callback: () => void): void {
  if (typeof setImmediate === 'function') setImmediate(callback);
  else setTimeout(callback);
}

/** Runs work to its end, without a pause. */
export function runAtOnce<Result>(work: Work<Result>): Result {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

/** Runs work to its end, and lets the event loop have a turn every few milliseconds. An abort ends it there. */
export async function runInSlices<Result>(work: Work<Result>, signal?: AbortSignal): Promise<Result> {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
    if (!isSliceOver()) continue;
    await nextTurn();
    signal?.throwIfAborted();
  }
}
