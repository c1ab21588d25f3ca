import type { Model } from '../contract/model';
import { TokenstepError } from '../errors';
import type { Session, SessionTransaction } from '../session/session';
import { Completion } from './completion';
import type { GenerateOptions } from './options';
import { readRequest, refuseMisplaced } from './request';
import { SequenceTarget } from './sequence-target';
import { modelTarget, sessionTarget, type Target } from './target';
import { startRecording, type GenerationOutcome, type Recorder } from './telemetry';

/** What one call of `stream` holds: a completion inside a transaction, and the record of both. */
export class Run<State> {
  readonly recorder: Recorder;
  private readonly target: Target;
  private readonly sessionSize: number;
  private transaction?: SessionTransaction;
  private completion?: Completion<State>;
  private known: Partial<GenerationOutcome> = {};
  private hasEnded = false;

  constructor(
    target: Model | Session,
    private readonly options: GenerateOptions<State>,
  ) {
    this.target = targetOf(target, options);
    this.sessionSize = this.target.session?.tokens.length ?? 0;
    this.recorder = startRecording(this.target.model, options);
  }

  async begin(): Promise<Completion<State>> {
    const { target, recorder } = this;
    refuseMisplaced(this.options, ['n'], 'use generateMany or streamMany');
    const { options, fixedTokens } = await target.prepare(this.options);
    const request = await readRequest(target.model, options, recorder, fixedTokens);
    this.known = { prompt: request.prompt.tokens, seed: request.seed };
    this.transaction = this.onSession('fork', () => target.begin(request.scheduling, options.sampler?.initialState));
    const { sequence, samplerState, options: scheduling } = this.transaction;
    this.completion = new Completion({ ...request, scheduling }, { sequence, state: samplerState as State, recorder });
    return this.completion;
  }

  async commit(): Promise<void> {
    const { target, transaction, completion, recorder } = this;
    if (!transaction || !completion) return;
    const { signal, keepPartial } = this.options;
    const append = target.append?.bind(target);
    // An abort during the prefill must not be followed by a step that evaluates the whole prompt after all.
    const isAbortedEarly = keepPartial && signal?.aborted && completion.log.finalGenerated === 0;
    if (append && !isAbortedEarly) {
      await recorder.time('commit', 0, () => append(completion.settle().tokens, keepPartial ? undefined : signal));
    }
    this.onSession('commit', () => transaction.commit(completion.settle()));
    this.known.isCommitted = true;
  }

  /** Frees everything, and discards what was not committed. Only the first call counts. */
  end(outcome: GenerationOutcome): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    const { transaction, completion, known } = this;
    const { session } = this.target;
    completion?.dispose();
    if (known.isCommitted) transaction?.end();
    else if (transaction) this.onSession('rollback', () => transaction.end());
    const sessionTokens = session && { before: this.sessionSize, after: session.tokens.length };
    this.recorder.finish({ ...known, ...completion?.progress, sessionTokens, ...outcome });
  }

  /** Without a session these cost nothing, so they are not phases. */
  private onSession<T>(phase: 'fork' | 'commit' | 'rollback', work: () => T): T {
    return this.target.session ? this.recorder.time(phase, 0, work) : work();
  }
}

function targetOf(target: Model | Session, options: Pick<GenerateOptions, 'sequence'>): Target {
  if ('begin' in target) {
    refuseMisplaced(options, ['sequence'], 'a session has its own, so pass the model in place of the session');
    return sessionTarget(target);
  }
  if ('step' in target) {
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      'The first argument is a sequence: pass its model there, as in generate(model, { sequence }).',
    );
  }
  return options.sequence === undefined ? modelTarget(target) : new SequenceTarget(target, options.sequence);
}
