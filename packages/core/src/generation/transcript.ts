import type { PhaseRecorder } from '../contract/phases';
import type { Token } from '../contract/token';
import type { Choice } from '../decoding/decoder-types';
import type { TokenLogprobs } from '../decoding/logprobs';
import type { TokenSignals } from '../decoding/signals';
import type { TokenOrigin } from '../decoding/statistics';
import { createStopMatcher, type StopMatcher } from '../text/stop-matcher';
import { createTextStream, type TextStream } from '../text/text-stream';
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
  private readonly decoder: TextStream;
  private readonly stops: StopMatcher;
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
    this.decoder = createTextStream(request.model.tokenizer, { skipSpecial: true });
    this.stops = createStopMatcher(request.stops);
    [this.all, this.untaken] = [this.blank(), this.blank()];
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
      const piece = this.decoder.push(token);
      if (stopWhen) this.decoded = collect ? this.decoded + piece : piece;
      return this.write(piece);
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
    if (this.ending || this.write(this.decoder.flush())) return;
    this.append(this.stops.flush());
    this.ending = ending;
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

  /** Returns whether the piece completed a stop string. */
  private write(piece: string): boolean {
    const { text, stop } = this.stops.push(piece);
    this.append(text);
    if (stop !== undefined) this.ending = { finishReason: 'stop', stoppedBy: stop };
    return stop !== undefined;
  }

  private append(text: string): void {
    for (const output of this.outputs) output.text += text;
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
