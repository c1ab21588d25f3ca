/** What may go differently on another try. */
export type Transient = 'connection' | 'busy';

/** Whether an HTTP status says that the same request may succeed later. */
export function isBusy(status: number): boolean {
  return status === 408 || status === 429 || status >= 500;
}

/** A request that failed on its way. If it is not tried again, it becomes a `DOWNLOAD_FAILED` that names the model. */
export class RequestFailure extends Error {
  /** Undefined if another try would fail in the same way. */
  readonly transient?: Transient;
  /** How long the server asked us to wait. */
  readonly waitSeconds?: number;

  constructor(
    problem: string,
    readonly remedy: string,
    details: { transient?: Transient; waitSeconds?: number; cause?: unknown } = {},
  ) {
    super(problem, { cause: details.cause });
    this.transient = details.transient;
    this.waitSeconds = details.waitSeconds;
  }
}
