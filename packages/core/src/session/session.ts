import type { Model } from '../contract/model';
import type { SequenceOptions } from '../contract/scheduling';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { TokenstepError } from '../errors';
import { sequenceOptions } from '../runtime/settings';
import { emptySession, readSavedSession, type SavedSession } from './saved';

/**
 * Remembers the last generation, so that the next costs only what differs. Pass it to `generate` or `stream` in place
 * of the model, each time with the whole prompt or conversation. A generation that fails leaves it exactly as it was.
 *
 * The ready-made loop uses nothing but this interface, so a session may be one of your own, or wrap another.
 */
export interface Session extends Disposable {
  /** The model that it belongs to. */
  readonly model: Model;
  /** The last generation's prompt and tokens. */
  readonly tokens: readonly Token[];
  /** The session as small JSON, for {@link restoreSession}. During a generation, it is the session before it. */
  save(): SavedSession;
  /**
   * Lends a sequence to one generation. `generate` and `stream` call this, and so may a loop of your own.
   *
   * @param options - How the generation is scheduled. Those left out are the session's.
   * @param initialState - That of the generation's sampler.
   */
  begin(options?: SequenceOptions, initialState?: unknown): SessionTransaction;
  /** Gives its cache back. */
  dispose(): void;
}

/** One generation's use of a session. Unless it commits, it leaves no trace. */
export interface SessionTransaction {
  /** It may hold any tokens. The generation rewinds it to the part that agrees with its prompt. */
  readonly sequence: Sequence;
  /** The options that the sequence has. */
  readonly options: SequenceOptions;
  /** The state that the sampler goes on from. */
  readonly samplerState: unknown;
  /** Makes these the session's tokens and its sampler's state. */
  commit(outcome: { tokens: readonly Token[]; samplerState?: unknown }): void;
  /** Ends the transaction, and discards it unless it was committed. It may be called more than once. */
  end(): void;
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

  begin(options?: SequenceOptions, initial?: unknown): SessionTransaction {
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
      options: scheduling,
      samplerState: goesOn ? sampler.current : initial,
      commit: ({ tokens, samplerState }) => {
        if (this.working !== sequence) return;
        this.saved = {
          ...emptySession(this.model.info),
          tokens: [...tokens],
          ...(initial !== undefined && { sampler: { initial, current: samplerState } }),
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
