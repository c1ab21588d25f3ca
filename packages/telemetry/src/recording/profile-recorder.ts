import { TokenstepError } from '@tokenstep/core';
import type { GenerationOutcome, Phase, Recorder, Sequence, Tokenizer, TokenSignals } from '@tokenstep/core';
import type { GenerationInfo } from '../generation-info';
import type { Observer, SignalRecord, TokenRecord } from '../observer';
import type { Profile } from '../profile';
import { Content } from './content';
import { PhaseTimer, type Call } from './phase-timer';
import { SpreadSketch } from './spread';
import { StepWatcher } from './step-watcher';
import { WatchedSequence } from './watched-sequence';

const ENGINE_PHASES = ['prefillState', 'prefillLogits', 'decode', 'verify'] as const;

/** Turns what one generation reports into records. They share no object with it, so no observer can change it. */
export class ProfileRecorder implements Recorder {
  private readonly timer: PhaseTimer;
  private readonly steps: StepWatcher;
  private readonly content?: Content;
  private readonly gaps = new SpreadSketch();
  private firstTokenMs?: number;
  private lastToken?: { readonly index: number; readonly endMs: number };
  private emittedTokens = 0;
  private isFinished = false;

  /**
   * @param observer - It never throws. Records are made only for the methods that it has.
   * @param tokenizer - Given only if records may hold content.
   */
  constructor(
    private readonly generation: GenerationInfo,
    clock: () => number,
    private readonly observer: Observer,
    tokenizer?: Tokenizer,
  ) {
    const { startedAt } = generation;
    this.timer = new PhaseTimer(
      () => clock() - startedAt,
      observer.onPhase && ((slice) => observer.onPhase?.(slice, generation)),
    );
    this.steps = new StepWatcher(this.timer);
    this.content = tokenizer && new Content(tokenizer);
  }

  time<T>(phase: Phase, tokens: number | ((result: Awaited<T>) => number), work: () => T): T {
    const call = this.timer.begin({ phase, tokens: typeof tokens === 'number' ? tokens : undefined });
    try {
      const result = work();
      if (!isThenable(result)) return this.complete(call, tokens, result as Awaited<T>);
      return Promise.resolve(result).then(
        (value) => this.complete(call, tokens, value),
        (error: unknown) => this.fail(call, error),
      ) as T;
    } catch (error) {
      return this.fail(call, error);
    }
  }

  begin(phase: Phase): () => void {
    const call = this.timer.begin({ phase, tokens: 0 });
    return () => this.timer.end(call, true);
  }

  watch(sequence: Sequence): Sequence {
    return new WatchedSequence(sequence, this.steps);
  }

  token(choice: Parameters<Recorder['token']>[0], index = (this.lastToken?.index ?? -1) + 1): void {
    if (this.isFinished) return;
    const endMs = this.timer.now();
    if (this.lastToken) this.gaps.add(endMs - this.lastToken.endMs);
    this.firstTokenMs ??= endMs;
    this.lastToken = { index, endMs };
    this.emittedTokens++;
    const content = this.content?.ofToken(choice);
    if (!this.observer.onToken) return;
    const record: TokenRecord = {
      index,
      origin: choice.origin ?? 'plain',
      endMs,
      ...this.steps.latest,
      signals: choice.signals && withoutTokens(choice.signals),
      content,
    };
    this.observer.onToken(record, this.generation);
  }

  finish(outcome: GenerationOutcome): void {
    if (this.isFinished) return;
    this.isFinished = true;
    const profile = this.profile(outcome, this.timer.close());
    this.observer.onProfile?.(profile);
  }

  private complete<T>(call: Call, tokens: number | ((result: T) => number), result: T): T {
    this.timer.end(call, true, typeof tokens === 'number' ? tokens : tokens(result));
    return result;
  }

  private fail(call: Call, error: unknown): never {
    this.timer.end(call, false);
    throw error;
  }

  private profile(outcome: GenerationOutcome, totalMs: number): Profile {
    const { generation, emittedTokens } = this;
    const { phases, otherMs } = this.timer;
    const { finishReason, error, seed, reusedTokens = 0, injectedTokens = 0, sessionTokens } = outcome;
    const { succeeded = finishReason === 'stop' || finishReason === 'length', isCommitted = succeeded } = outcome;
    return {
      generation,
      succeeded,
      finishReason,
      seed,
      phases,
      totalMs,
      otherMs,
      errorType: finishReason === 'error' || error !== undefined ? typeOfError(error) : undefined,
      waitMs: phases.queue?.ms ?? 0,
      holdMs: ENGINE_PHASES.reduce((ms, phase) => ms + (phases[phase]?.ms ?? 0), 0),
      timeToFirstTokenMs: this.firstTokenMs,
      interTokenMs: this.gaps.spread,
      promptTokens: outcome.prompt?.length ?? 0,
      committedTokens: isCommitted ? emittedTokens : 0,
      reusedTokens,
      emittedTokens,
      injectedTokens,
      sessionTokens,
      speculation: outcome.speculation && withoutError(outcome.speculation),
      content: this.content?.ofGeneration(outcome),
    };
  }
}

function isThenable(value: unknown): boolean {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}

function withoutTokens({ entropy, top, margin, window }: TokenSignals): SignalRecord {
  return { entropy, topLogprobs: top.map(({ logprob }) => logprob), margin, window: { ...window } };
}

function withoutError({ error, ...counts }: NonNullable<GenerationOutcome['speculation']>): Profile['speculation'] {
  return { ...structuredClone(counts), errorType: error && typeOfError(error) };
}

/** `_OTHER` is OpenTelemetry's word for an error of no known type. */
function typeOfError(error: unknown): string {
  if (error instanceof TokenstepError) return error.code;
  return error instanceof Error ? error.name : '_OTHER';
}
