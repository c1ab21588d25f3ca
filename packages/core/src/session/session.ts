import type { Model } from '../contract/model';
import type { Sampler } from '../contract/sampler';
import type { SequenceOptions } from '../contract/scheduling';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { TokenstepError } from '../errors';
import { sequenceOptions } from '../runtime/settings';
import { emptySession, readSavedSession, type SavedSession } from './saved';

/**
 * Remembers the last generation, so that the next costs only what differs. Pass it to `generate` or `stream` in place
 * of the model, each time with the whole prompt or conversation. A generation that fails leaves it exactly as it was.
 */
export interface Session extends Disposable {
  /** The model that it belongs to. */
  readonly model: Model;
  /** The last generation's prompt and tokens. */
  readonly tokens: readonly Token[];
  /** The session as small JSON, for {@link restoreSession}. During a generation, it is the session before it. */
  save(): SavedSession;
  /** Gives its cache back. */
  dispose(): void;
}

/** Starts an empty session. */
export function createSession(model: Model, options?: SequenceOptions): Session {
  return new ForkingSession(model, emptySession(model.info), options);
}

/**
 * Continues a session from what `save` gave, or from that as JSON text or as a file's bytes. Throws `MODEL_MISMATCH` for
 * another model's.
 */
export function restoreSession(
  model: Model,
  saved: SavedSession | string | Uint8Array,
  options?: SequenceOptions,
): Session {
  return new ForkingSession(model, readSavedSession(saved, model.info), options);
}

/** One generation's hold on a sequence. Unless it commits, it leaves no trace. */
export interface Transaction<State> {
  readonly sequence: Sequence;
  readonly scheduling: SequenceOptions;
  readonly state: State | undefined;
  commit(outcome: { tokens: readonly Token[]; state: State | undefined }): void;
  /** May be called more than once. */
  end(): void;
}

export function isSession(target: Model | Session): target is Session {
  return 'save' in target;
}

export function beginTransaction<State>(
  target: Model | Session,
  options: SequenceOptions,
  sampler?: Sampler<State>,
): Transaction<State> {
  if (isSession(target))
    return (target as Session & Pick<ForkingSession, 'begin'>).begin(options, sampler?.initialState);
  const sequence = target.createSequence(options);
  return {
    sequence,
    scheduling: options,
    state: sampler?.initialState,
    commit: () => undefined,
    end: () => sequence.dispose(),
  };
}

/** A generation works on a fork, which replaces the session's sequence if all goes well. So nothing is ever undone. */
class ForkingSession implements Session {
  private sequence: Sequence;
  private working?: Sequence;
  private isDisposed = false;

  constructor(
    readonly model: Model,
    private saved: SavedSession,
    private readonly options?: SequenceOptions,
  ) {
    this.sequence = model.createSequence(options);
  }

  get tokens(): readonly Token[] {
    return this.saved.tokens;
  }

  save(): SavedSession {
    return structuredClone(this.saved);
  }

  begin<State>(options: SequenceOptions, initial: State | undefined): Transaction<State> {
    if (this.isDisposed) throw new TokenstepError('DISPOSED', 'The session was disposed: create a new one.');
    if (this.working) {
      throw new TokenstepError('SESSION_BUSY', 'The session is in a generation: finish it, or use another session.');
    }
    const scheduling = sequenceOptions(options, this.options);
    const sequence = (this.working = this.sequence.fork(scheduling));
    const { sampler } = this.saved;
    const goesOn = sampler !== undefined && JSON.stringify(sampler.initial) === JSON.stringify(initial);
    return {
      sequence,
      scheduling,
      state: goesOn ? (sampler.current as State) : initial,
      commit: ({ tokens, state }) => {
        if (this.working !== sequence) return;
        this.saved = {
          ...emptySession(this.model.info),
          tokens,
          ...(initial !== undefined && { sampler: { initial, current: state } }),
        };
        this.sequence.dispose();
        [this.sequence, this.working] = [sequence, undefined];
      },
      end: () => {
        if (this.working !== sequence) return;
        sequence.dispose();
        this.working = undefined;
      },
    };
  }

  dispose(): void {
    this.isDisposed = true;
    this.sequence.dispose();
    this.working?.dispose();
    this.working = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
