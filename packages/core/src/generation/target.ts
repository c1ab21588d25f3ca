import type { Model } from '../contract/model';
import type { SequenceOptions } from '../contract/scheduling';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import type { Session, SessionTransaction } from '../session/session';
import type { GenerateOptions } from './options';

/** What a generation runs on: a model, a session or a sequence of the caller's. */
export interface Target {
  readonly model: Model;
  /** Set if it is a session. */
  readonly session?: Session;
  /** The options with the whole prompt, and how many tokens at its start must stay as they are. */
  prepare<State>(options: GenerateOptions<State>): Promise<Prepared<State>>;
  begin(scheduling: SequenceOptions, initialState: unknown): SessionTransaction;
  /** The part of a commit that needs the model. It changes nothing if it fails. */
  append?(tokens: readonly Token[], signal?: AbortSignal): Promise<void>;
}

export interface Prepared<State> {
  readonly options: GenerateOptions<State>;
  readonly fixedTokens?: number;
}

/** Each generation gets a new sequence, and nothing is kept. */
export function modelTarget(model: Model): Target {
  return {
    model,
    prepare: (options) => Promise.resolve({ options }),
    begin: (scheduling, initialState) => keepingNothing(model.createSequence(scheduling), scheduling, initialState),
  };
}

/** With neither a prompt nor messages, a generation goes on from the session's tokens. */
export function sessionTarget(session: Session): Target {
  return {
    model: session.model,
    session,
    prepare(options) {
      const goesOn = options.prompt === undefined && options.messages === undefined;
      return Promise.resolve({ options: goesOn ? { ...options, prompt: session.tokens } : options });
    },
    begin: (scheduling, initialState) => session.begin(scheduling, initialState),
  };
}

/** A transaction that frees its sequence at the end. */
export function keepingNothing(
  sequence: Sequence,
  options: SequenceOptions,
  samplerState: unknown,
): SessionTransaction {
  return { sequence, options, samplerState, commit: () => undefined, end: () => sequence.dispose() };
}
