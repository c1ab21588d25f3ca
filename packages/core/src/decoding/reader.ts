import type { PhaseRecorder } from '../contract/phases';
import type { ReductionOptions } from '../contract/reductions';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { checkInteger } from '../errors';
import type { Choice, DecodingOptions } from './decoder-types';
import { readLogprobs } from './logprobs';
import { readSignals, signalSettings, type SignalOptions, type TokenSignals } from './signals';

type Reading = Pick<Choice, 'logprobs' | 'signals' | 'recentSignals'>;

/** Reads whichever of log-probabilities and signals were asked for, from the reductions of a chosen token's row. */
export class Reader {
  /** Undefined if neither was. */
  readonly needs?: ReductionOptions;
  recentSignals: readonly TokenSignals[] = [];
  private readonly alternatives?: number;
  private readonly signals?: Required<SignalOptions>;

  constructor(
    private readonly sequence: Sequence,
    { logprobs, signals }: Pick<DecodingOptions, 'logprobs' | 'signals'>,
    private readonly recorder: PhaseRecorder,
  ) {
    if (logprobs !== undefined) checkInteger('logprobs', logprobs, 0);
    this.alternatives = logprobs;
    this.signals = signalSettings(signals);
    if (logprobs === undefined && !signals) return;
    this.needs = { topK: Math.max(logprobs ?? 0, signals ? 2 : 1), logSumExp: true, entropy: Boolean(signals) };
  }

  read(row: number, token: Token): Reading | undefined {
    return this.needs && this.recorder.time('signals', 1, () => this.reading(row, token));
  }

  private reading(row: number, token: Token): Reading {
    const { sequence, alternatives } = this;
    const logprobs = alternatives === undefined ? undefined : readLogprobs(sequence, row, token, alternatives);
    if (!this.signals) return { logprobs };
    const signals = readSignals(sequence, row, token, this.recentSignals, this.signals);
    this.recentSignals = [...this.recentSignals, signals].slice(-this.signals.window);
    return { logprobs, signals, recentSignals: this.recentSignals };
  }
}
