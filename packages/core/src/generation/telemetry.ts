import type { Model } from '../contract/model';
import { UNTIMED, type PhaseRecorder } from '../contract/phases';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import type { Choice, DecodingOptions } from '../decoding/decoder-types';
import type { SpeculationStatistics } from '../decoding/statistics';
import { invalidArgument } from '../errors';
import type { FinishReason } from './result';

/** Where generations are reported. `createTelemetry` in `@tokenstep/telemetry` makes one. */
export interface Telemetry {
  /** Begins the record of one generation. */
  start(model: Model, setup?: GenerationSetup): Recorder;
}

/** What a generation was asked for. */
export interface GenerationSetup extends Pick<DecodingOptions, 'drafter' | 'draftLength' | 'greedyChunk'> {
  /** Whether it answers messages. Default: false. */
  isChat?: boolean;
  /** Which of several completions it is. Default: 0. */
  completion?: number;
  /** The most tokens to generate. */
  maxTokens?: number;
}

/** The record of one generation, while it runs. Its own work never throws. */
export interface Recorder extends PhaseRecorder {
  /** The same sequence, but its steps, and those of its forks, are recorded as the phases that they are. */
  watch(sequence: Sequence): Sequence;
  /**
   * Reports a token that has been emitted.
   *
   * @param index - Its place in the output. Default: after the one before.
   */
  token(choice: Pick<Choice, 'token'> & Partial<Pick<Choice, 'origin' | 'signals' | 'logprobs'>>, index?: number): void;
  /** Ends the record. Whatever is reported after that is ignored. */
  finish(outcome: GenerationOutcome): void;
}

/** How a generation ended. */
export interface GenerationOutcome {
  /** `'aborted'` also covers a stream that its reader left. */
  finishReason: FinishReason | 'error';
  /** Whether it gave a result. Default: whether `finishReason` is `'stop'` or `'length'`. */
  succeeded?: boolean;
  /** What it threw. */
  error?: unknown;
  /** The prompt's tokens. */
  prompt?: readonly Token[];
  /** How many of them were not evaluated again. */
  reusedTokens?: number;
  /** How many tokens hooks put into the context. */
  injectedTokens?: number;
  /** Whether the emitted tokens were kept. Default: whether it succeeded. */
  isCommitted?: boolean;
  /** The seed, if it had a sampler. */
  seed?: number;
  /** Present if it had a drafter. */
  speculation?: SpeculationStatistics;
  /** The size of its session, if it had one. */
  sessionTokens?: { readonly before: number; readonly after: number };
}

const UNRECORDED: Recorder = {
  ...UNTIMED,
  watch: (sequence) => sequence,
  token: () => undefined,
  finish: () => undefined,
};

/** The options of a generation that its record begins with. */
type RecordedOptions = Omit<GenerationSetup, 'isChat' | 'completion'> & { telemetry?: Telemetry; messages?: unknown };

export function startRecording(model: Model, options: RecordedOptions, completion = 0): Recorder {
  const { telemetry, messages, maxTokens, drafter, draftLength, greedyChunk } = options;
  if (!telemetry) return UNRECORDED;
  if (typeof telemetry.start !== 'function') throw invalidArgument('telemetry', 'made by createTelemetry', telemetry);
  const isChat = messages !== undefined;
  return telemetry.start(model, { isChat, completion, maxTokens, drafter, draftLength, greedyChunk });
}

/** The outcome of a generation that threw `error`. */
export function failure(error: unknown, signal?: AbortSignal): GenerationOutcome {
  return { finishReason: signal?.aborted && error === signal.reason ? 'aborted' : 'error', error };
}
