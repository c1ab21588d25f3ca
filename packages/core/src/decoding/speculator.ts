import type { Drafter, DraftRequest, DraftSetup } from '../contract/drafter';
import type { PhaseRecorder } from '../contract/phases';
import { checkTokens, type Token } from '../contract/token';
import type { DraftOutcome, DraftPolicy } from './draft-length';
import { orAbort } from './or-abort';
import { addOutcome, NO_SPECULATION } from './statistics';

/** One generation's use of a drafter, which it does not trust: not to be right, to return, or to leave its input alone. */
export class Speculator {
  statistics = NO_SPECULATION;
  /** The drafter's own copy of the history, and how much of it is still true. */
  private readonly history: Token[] = [];
  private unchanged = 0;
  private started?: Promise<unknown>;
  private isStopped = false;

  constructor(
    private readonly drafter: Drafter,
    private readonly policy: DraftPolicy,
    private readonly setup: DraftSetup,
    private readonly recorder: PhaseRecorder,
    private readonly onError?: (error: Error) => void,
  ) {
    drafter.check?.(setup.model);
  }

  /** Called before every step, with a `maxTokens` of 0 if that step can take no draft. */
  async propose(
    committed: readonly Token[],
    next: Token,
    request: Omit<DraftRequest, 'history' | 'unchanged'>,
  ): Promise<Token[]> {
    const unchanged = (this.unchanged = Math.min(this.unchanged, committed.length));
    const maxTokens = this.isStopped || request.maxTokens === 0 ? 0 : Math.min(request.maxTokens, this.policy.next());
    if (maxTokens < (this.policy.min ?? 1)) return [];
    const { history } = this;
    try {
      history.length = unchanged;
      for (let position = unchanged; position < committed.length; position++) history.push(committed[position]);
      this.unchanged = history.push(next);
      const guess = (): Promise<Token[]> => this.guess({ ...request, history, unchanged, maxTokens });
      return await this.recorder.time('draft', ({ length }: Token[]) => length, guess);
    } catch (cause) {
      request.signal?.throwIfAborted();
      this.dispose();
      this.report(cause);
      return [];
    }
  }

  observe(outcome: DraftOutcome): void {
    this.statistics = addOutcome(this.statistics, outcome);
    this.policy.observe?.(outcome);
  }

  /** A drafter that is still starting is disposed of when it has. */
  dispose(): void {
    if (this.isStopped) return;
    this.isStopped = true;
    this.started?.then((run) => this.drafter.dispose?.(run)).catch((cause: unknown) => this.report(cause));
  }

  private async guess(request: DraftRequest): Promise<Token[]> {
    const { drafter } = this;
    const { maxTokens, signal } = request;
    this.started ??= Promise.resolve(drafter.start?.(this.setup));
    const context = structuredClone(request.context);
    const guess = this.started.then((run) => drafter.draft({ ...request, context }, run));
    const proposed = Array.prototype.slice.call(await orAbort(guess, signal), 0, maxTokens) as Token[];
    return proposed.length < (this.policy.min ?? 1) ? [] : checkTokens(proposed, this.setup.model.info.vocabSize);
  }

  private report(cause: unknown): void {
    if (this.statistics.error) return;
    const error = cause instanceof Error ? cause : new Error('The drafter failed.', { cause });
    this.statistics = { ...this.statistics, error };
    try {
      this.onError?.(error);
    } catch {
      // A report of a failure must not become one.
    }
  }
}
