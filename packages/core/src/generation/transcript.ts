import type { PhaseRecorder } from '../contract/phases';
import type { Token } from '../contract/token';
import type { Choice } from '../decoding/decoder-types';
import type { TokenLogprobs } from '../decoding/logprobs';
import type { TokenSignals } from '../decoding/signals';
import type { TokenOrigin } from '../decoding/statistics';
import { StoppedText } from '../text/stopped-text';
import type { Request } from './request';
import type { GenerateResult, Injection, Output } from './result';

export type Ending = Pick<GenerateResult, 'finishReason' | 'stoppedBy'>;

interface GrowingOutput {
  text: string;
  tokens: Token[];
  logprobs?: TokenLogprobs[];
  signals?: TokenSignals[];
  origins?: TokenOrigin[];
  injected?: Injection[];
}

/** The part of a generation that is final: its tokens as text, and whether it has ended. */
export class Transcript<State> {
  count = 0;
  ending?: Ending;
  /** The signals of the window that ends with the last token. */
  recentSignals?: readonly TokenSignals[];
  private readonly text: StoppedText;
  private readonly all: GrowingOutput;
  private untaken: GrowingOutput;
  /** For `stopWhen`, which sees the text that the stop matcher still holds too. */
  private decoded = '';

  /** @param state - The sampler's, kept up to date with the last token. */
  constructor(
    private readonly request: Request<State>,
    public state: State | undefined,
    private readonly recorder: PhaseRecorder,
  ) {
    this.text = new StoppedText(request.model.tokenizer, request.stops);
    this.all = request.options.collect === 'text' ? { text: '', tokens: [] } : this.blank();
    this.untaken = this.blank();
  }

  get output(): Output {
    return this.all;
  }

  push({ token, logprobs, signals, origin, state, recentSignals }: Choice<State>): void {
    const { stopWhen, collect = true } = this.request.options;
    this.count++;
    this.state = state;
    this.recentSignals = recentSignals;
    for (const output of this.outputs) {
      output.tokens.push(token);
      if (logprobs) output.logprobs?.push(logprobs);
      if (signals) output.signals?.push(signals);
      output.origins?.push(origin);
    }
    const hasStopped = this.recorder.time('detokenize', 1, () => {
      const text = this.text.push(token);
      if (stopWhen) this.decoded = (collect ? this.decoded : '') + this.text.lastPiece;
      return this.write(text);
    });
    if (hasStopped || !stopWhen) return;
    const soFar = { text: this.decoded, tokens: collect ? this.all.tokens : [token] };
    if (this.recorder.time('caller', 0, () => stopWhen(soFar))) this.end({ finishReason: 'stop' });
  }

  noteInjection(tokens: readonly Token[]): void {
    for (const output of this.outputs) (output.injected ??= []).push({ index: this.count, tokens });
  }

  /** Ends the text, unless it has ended, and releases what was held back. */
  end(ending: Ending): void {
    if (!this.ending && !this.write(this.text.flush())) this.ending = ending;
  }

  /** What has been added since the last call. */
  take(): Output {
    const taken = this.untaken;
    this.untaken = this.blank();
    return taken;
  }

  /** Drops what has been added since the last `take`, but for injections, which the caller of a resumed stream lacks. */
  skip(): void {
    const { injected } = this.untaken;
    this.untaken = this.blank();
    if (injected) this.untaken.injected = injected;
  }

  /** Adds released text, and returns whether a stop string came after it. */
  private write(text: string): boolean {
    for (const output of this.outputs) output.text += text;
    const { stop } = this.text;
    if (stop !== undefined) this.ending = { finishReason: 'stop', stoppedBy: stop };
    return stop !== undefined;
  }

  private get outputs(): GrowingOutput[] {
    return this.request.options.collect === false ? [this.untaken] : [this.all, this.untaken];
  }

  private blank(): GrowingOutput {
    const { logprobs, drafter } = this.request.options;
    return {
      text: '',
      tokens: [],
      ...(logprobs !== undefined && { logprobs: [] }),
      ...(this.request.signals && { signals: [] }),
      ...(drafter && { origins: [] }),
    };
  }
}
