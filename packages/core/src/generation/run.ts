import type { Model } from '../contract/model';
import type { SequenceOptions } from '../contract/scheduling';
import type { Session, SessionTransaction } from '../session/session';
import { Completion } from './completion';
import type { GenerateOptions } from './options';
import { readRequest, refuseMisplaced } from './request';
import { startRecording, type GenerationOutcome, type Recorder } from './telemetry';

/** What one call of `stream` holds: a completion inside a transaction, and the record of both. */
export class Run<State> {
  readonly recorder: Recorder;
  private readonly model: Model;
  private readonly session?: Session;
  private readonly sessionSize: number;
  private transaction?: SessionTransaction;
  private completion?: Completion<State>;
  private known: Partial<GenerationOutcome> = {};
  private hasEnded = false;

  constructor(
    target: Model | Session,
    private readonly options: GenerateOptions<State>,
  ) {
    [this.model, this.session] = 'begin' in target ? [target.model, target] : [target, undefined];
    this.sessionSize = this.session?.tokens.length ?? 0;
    this.recorder = startRecording(this.model, options);
  }

  async begin(): Promise<Completion<State>> {
    const { model, session, options, recorder } = this;
    refuseMisplaced(options, ['n'], 'use generateMany or streamMany');
    const goesOn = session && options.prompt === undefined && options.messages === undefined;
    const request = await readRequest(model, goesOn ? { ...options, prompt: session.tokens } : options, recorder);
    this.known = { prompt: request.prompt.tokens, seed: request.seed };
    const initialState = options.sampler?.initialState;
    this.transaction = this.onSession('fork', () =>
      session
        ? session.begin(request.scheduling, initialState)
        : withoutSession(model, request.scheduling, initialState),
    );
    const { sequence, samplerState, options: scheduling } = this.transaction;
    this.completion = new Completion({ ...request, scheduling }, { sequence, state: samplerState as State, recorder });
    return this.completion;
  }

  commit(): void {
    const { transaction, completion } = this;
    if (completion) this.onSession('commit', () => transaction?.commit(completion.settle()));
    this.known.isCommitted = true;
  }

  /** Frees everything, and discards what was not committed. Only the first call counts. */
  end(outcome: GenerationOutcome): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    const { session, transaction, completion, known } = this;
    completion?.dispose();
    if (known.isCommitted) transaction?.end();
    else if (transaction) this.onSession('rollback', () => transaction.end());
    const sessionTokens = session && { before: this.sessionSize, after: session.tokens.length };
    this.recorder.finish({ ...known, ...completion?.progress, sessionTokens, ...outcome });
  }

  /** Without a session there is nothing to keep or to go back to, so these are not phases. */
  private onSession<T>(phase: 'fork' | 'commit' | 'rollback', work: () => T): T {
    return this.session ? this.recorder.time(phase, 0, work) : work();
  }
}

/** A transaction on a new sequence, which keeps nothing. */
function withoutSession(model: Model, options: SequenceOptions, samplerState: unknown): SessionTransaction {
  const sequence = model.createSequence(options);
  return { sequence, options, samplerState, commit: () => undefined, end: () => sequence.dispose() };
}
