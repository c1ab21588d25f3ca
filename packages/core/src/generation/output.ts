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

/** Turns final tokens into what the caller gets, a chunk at a time and as a whole, and knows when that has ended. */
export class OutputWriter<State> {
  ending?: Ending;
  private readonly stoppedText: StoppedText;
  private readonly all: GrowingOutput;
  private chunk: GrowingOutput;
  /** For `stopWhen`, which also sees the text that is held back because it may begin a stop string. */
  private decoded = '';

  constructor(
    private readonly request: Request<State>,
    private readonly recorder: PhaseRecorder,
  ) {
    this.stoppedText = new StoppedText(request.model.tokenizer, request.stops);
    this.all = request.options.collect === 'text' ? { text: '', tokens: [] } : this.blank();
    this.chunk = this.blank();
  }

  get whole(): Output {
    return this.all;
  }

  get text(): string {
    return this.all.text;
  }

  /** @param promptBytes - How many bytes at the start of the token to leave out of the text. */
  push({ token, logprobs, signals, origin }: Choice<State>, promptBytes: number): void {
    for (const output of this.outputs) {
      output.tokens.push(token);
      if (logprobs) output.logprobs?.push(logprobs);
      if (signals) output.signals?.push(signals);
      output.origins?.push(origin);
    }
    this.recorder.time('detokenize', 1, () => this.write(this.stoppedText.push(token, promptBytes)));
    if (!this.ending && this.callerStops(token)) this.end({ finishReason: 'stop' });
  }

  noteInjection(injection: Injection): void {
    for (const output of this.outputs) (output.injected ??= []).push(injection);
  }

  /** Ends the output, unless it has ended. The text that was held back is released, and may still hold a stop string. */
  end(ending: Ending): void {
    if (!this.ending) this.write(this.stoppedText.flush());
    this.ending ??= ending;
  }

  /** What has been added since the last call. */
  takeChunk(): Output {
    const { chunk } = this;
    this.chunk = this.blank();
    return chunk;
  }

  /** Drops what has been added since the last chunk, but for injections, which the caller of a resumed stream lacks. */
  skipChunk(): void {
    const { injected } = this.chunk;
    this.chunk = this.blank();
    if (injected) this.chunk.injected = injected;
  }

  private write(text: string): void {
    for (const output of this.outputs) output.text += text;
    const { stop } = this.stoppedText;
    if (stop !== undefined) this.ending = { finishReason: 'stop', stoppedBy: stop };
  }

  private callerStops(token: Token): boolean {
    const { stopWhen, collect = true } = this.request.options;
    if (!stopWhen) return false;
    this.decoded = (collect ? this.decoded : '') + this.stoppedText.lastPiece;
    const soFar = { text: this.decoded, tokens: collect ? this.all.tokens : [token] };
    return this.recorder.time('caller', 0, () => stopWhen(soFar));
  }

  private get outputs(): GrowingOutput[] {
    return this.request.options.collect === false ? [this.chunk] : [this.all, this.chunk];
  }

  private blank(): GrowingOutput {
    const { options, signals } = this.request;
    const output: GrowingOutput = { text: '', tokens: [] };
    if (options.logprobs !== undefined) output.logprobs = [];
    if (signals) output.signals = [];
    if (options.drafter) output.origins = [];
    return output;
  }
}
