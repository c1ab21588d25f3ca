import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { createDecoder } from '../decoding/decoder';
import type { Choice, Decoder, DecodeStep } from '../decoding/decoder-types';
import { PhraseGuard } from './phrase-guard';
import type { Request } from './request';
import type { GenerateResult, StreamChunk } from './result';
import { Transcript, type Ending } from './transcript';
import { Tape } from './window';

/** How many tokens one step replays. Each has a whole row of logits. */
export const REPLAY_ROWS = 32;

/** Where a completion starts from. */
export interface Start<State> {
  /** It may hold any tokens: the part that agrees with the prompt is reused. */
  readonly sequence: Sequence;
  readonly state: State | undefined;
  readonly completion?: number;
  /** Tokens of the sequence that were evaluated for this very request, and so do not count as reused. */
  readonly evaluated?: number;
}

/**
 * One completion, a step at a time. A chosen token goes onto the tape, which the model sees, and through the guard,
 * which may take it back, into the transcript, where it is final.
 */
export class Completion<State> {
  private readonly tape: Tape;
  private readonly guard: PhraseGuard<State>;
  private readonly transcript: Transcript<State>;
  private readonly decoder: Decoder<State>;
  /** What the window had dropped when the sequence last agreed with the tape; undefined if it may not agree. */
  private syncedAt?: number;
  private reusedTokens?: number;

  constructor(
    private readonly request: Request<State>,
    private readonly start: Start<State>,
  ) {
    const { model, options, stopTokens, scheduling } = request;
    this.tape = new Tape(request.window, request.prompt.tokens);
    this.guard = new PhraseGuard(model.tokenizer, options.bannedPhrases);
    this.transcript = new Transcript(request, start.state);
    this.decoder = createDecoder(model, start.sequence, { ...options, stopTokens, sequence: scheduling });
  }

  /** What a session keeps: the tokens in sight at the end of the transcript, and the sampler's state there. */
  settle(): { tokens: Token[]; state: State | undefined } {
    this.tape.truncate(this.finalLength);
    return { tokens: this.tape.visible(), state: this.transcript.state };
  }

  /** Takes one step, after any that resuming needs. The chunk that has a result is the last. */
  async advance(): Promise<StreamChunk> {
    const { signal, keepPartial } = this.request.options;
    try {
      await this.catchUp();
      if (!this.transcript.ending && this.generated < this.request.limit) await this.step();
      if (this.generated === this.request.limit) this.end({ finishReason: 'length' });
    } catch (error) {
      if (!keepPartial || !signal?.aborted || error !== signal.reason) throw error;
      this.transcript.end({ finishReason: 'aborted' });
    }
    const { ending } = this.transcript;
    return {
      ...this.transcript.take(),
      completion: this.start.completion ?? 0,
      ...(ending && { result: this.result(ending) }),
    };
  }

  dispose(): void {
    this.decoder.dispose();
  }

  /** The prompt and the transcript. */
  private get finalLength(): number {
    return this.request.prompt.tokens.length + this.transcript.count;
  }

  private get generated(): number {
    return this.tape.length - this.request.prompt.tokens.length;
  }

  private async step(forced?: readonly Token[]): Promise<void> {
    const { sequence, evaluated = 0 } = this.start;
    this.request.options.signal?.throwIfAborted();
    const missing = this.sync();
    const kept = sequence.tokens.length;
    const choices = await this.decoder.step(missing, { ...this.stepOptions(), forced });
    this.reusedTokens ??= Math.min(kept + sequence.reusedRows - evaluated, this.request.prompt.tokens.length);
    for (const choice of choices) {
      if (forced) this.replay(choice);
      else if (!this.accept(choice)) break;
    }
    this.tape.forgetBefore(this.finalLength);
  }

  /** Returns whether the rest of the step's choices still hold. */
  private accept(choice: Choice<State>): boolean {
    if (this.request.stopTokens.includes(choice.token)) {
      this.end({ finishReason: 'stop', stoppedBy: choice.token });
      return false;
    }
    this.tape.push(choice.token);
    const final = this.guard.push(choice);
    if (!final) {
      this.tape.truncate(this.finalLength + this.guard.heldCount);
      this.syncedAt = undefined;
      return false;
    }
    for (const released of final) this.transcript.push(released);
    return !this.transcript.ending;
  }

  private end(ending: Ending): void {
    for (const released of this.guard.release()) this.transcript.push(released);
    this.transcript.end(ending);
  }

  /** Takes in the resumed tokens. Only a sampler's state and log-probabilities need their logits. */
  private async catchUp(): Promise<void> {
    const { resume, options } = this.request;
    const needsLogits = options.sampler?.advance !== undefined || options.logprobs !== undefined;
    while (this.generated < resume.length && !this.transcript.ending) {
      if (needsLogits) await this.step(resume.slice(this.generated, this.generated + REPLAY_ROWS));
      else this.replay({ token: resume[this.generated], origin: 'plain', state: this.transcript.state });
    }
  }

  /** The caller already has this token, and the text that it released. */
  private replay(choice: Choice<State>): void {
    this.tape.push(choice.token);
    for (const passed of this.guard.pass(choice)) this.transcript.push(passed);
    this.transcript.take();
  }

  /** Rewinds the sequence to where it agrees with the tape, and gives the tokens that it lacks, at least one. */
  private sync(): Token[] {
    const { sequence } = this.start;
    if (this.syncedAt !== this.tape.dropped) rewindToShared(sequence, this.tape.visible().slice(0, -1));
    this.syncedAt = this.tape.dropped;
    return this.tape.visible(sequence.tokens.length);
  }

  private stepOptions(): DecodeStep<State> {
    const { window, prompt, limit, seed, options } = this.request;
    const { dropped, visibleLength } = this.tape;
    const promptLength = Math.max(Math.min(prompt.tokens.length, window.keep), prompt.tokens.length - dropped);
    const { state } = this.guard.lastHeld ?? this.transcript;
    const droppedTokens = this.generated - (visibleLength - promptLength);
    return {
      // No draft or chunk crosses the point at which the window slides.
      maxTokens: Math.min(limit - this.generated, window.size - visibleLength + 1),
      context: { promptLength, droppedTokens, seed, state, completion: this.start.completion ?? 0 },
      banned: this.guard.banned,
      signal: options.signal,
    };
  }

  private result(ending: Ending): GenerateResult {
    const { prompt, window, seed } = this.request;
    const { count, output } = this.transcript;
    const { speculation } = this.decoder;
    const lastChosenAt = this.finalLength - Number(count > 0 && typeof ending.stoppedBy !== 'number');
    const usage = {
      promptTokens: prompt.tokens.length,
      reusedTokens: this.reusedTokens ?? 0,
      completionTokens: count,
      droppedTokens: window.dropped(lastChosenAt),
      droppedMessages: prompt.droppedMessages,
    };
    return { ...output, ...ending, usage, ...(seed !== undefined && { seed }), ...(speculation && { speculation }) };
  }
}

/** Rewinds a sequence to the longest prefix that it has in common with `tokens`. */
function rewindToShared(sequence: Sequence, tokens: readonly Token[]): void {
  const differing = sequence.tokens.findIndex((token, position) => token !== tokens[position]);
  sequence.rewind(differing < 0 ? sequence.tokens.length : differing);
}
