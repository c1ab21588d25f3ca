import { setTimeout as sleep } from 'node:timers/promises';
import { LIMITS } from '../limits';
import { RequestFailure, type Transient } from './failure';

/** How long to go on with a request that fails. */
export interface Patience {
  /** The most tries, after each kind of failure. */
  readonly tries: Readonly<Record<Transient, number>>;
  readonly longestWaitSeconds: number;
}

/** For a request that the load cannot do without. */
export const PATIENT: Patience = {
  tries: { connection: LIMITS.tries, busy: LIMITS.tries },
  longestWaitSeconds: LIMITS.retryAfterSeconds,
};

/** For a question about a model that can load from the cache, which a machine with no network must not wait on. */
export const BRIEF: Patience = { tries: { connection: 1, busy: 3 }, longestWaitSeconds: 5 };

const FIRST_WAIT_SECONDS = 0.5;
/** A longer wait would look like a hang, so it is announced. */
const QUIET_WAIT_SECONDS = 10;

/** Repeats a request after a failure that may pass. It waits as long as the server asks, or else twice as long each time. */
export async function retrying<T>(request: () => Promise<T>, patience: Patience, signal?: AbortSignal): Promise<T> {
  for (let tries = 1, backoff = FIRST_WAIT_SECONDS; ; tries++, backoff *= 2) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof RequestFailure) || !error.transient) throw error;
      const seconds = error.waitSeconds ?? backoff;
      if (tries >= patience.tries[error.transient] || seconds > patience.longestWaitSeconds) throw error;
      if (seconds > QUIET_WAIT_SECONDS)
        process.emitWarning(`The hub answered ${error.message}, and asks for a wait: trying again in ${seconds} s.`);
      await sleep(1000 * seconds, undefined, { signal });
    }
  }
}
