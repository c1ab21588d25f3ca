import type { Sequence } from '../contract/sequence';
import { checkTokens, type Token } from '../contract/token';
import { SequenceDecoder } from '../decoding/decoder';
import type { Choice, Decoder, DecodeStep } from '../decoding/decoder-types';
import type { TokenSignals } from '../decoding/signals';
import { TokenstepError } from '../errors';
import { isSliceOver, nextTurn } from '../slices';
import { Hooks, type HookAction } from './hooks';
import { PhraseGuard } from './phrase-guard';
import type { Request } from './request';
import type { GenerateResult, StreamChunk } from './result';
import type { GenerationOutcome, Recorder } from './telemetry';
import { Transcript, type Ending } from './transcript';
import { Tape } from './window';

/** How many tokens one step replays. Each has a whole row of logits. */
export const REPLAY_ROWS = 32;

/** Where a completion starts from. */
export interface Start<State> {
  /** It may hold any tokens: the part that agrees with the prompt is reused. */
  readonly sequence: Sequence;
  readonly state: State | undefined;
  readonly recorder: Recorder;
  readonly completion?: number;
  /** Its hooks, if they had to be made before it. */
  readonly hooks?: Hooks;
  /** Tokens of the sequence that were evaluated for this very request, and so do not count as reused. */
  readonly evaluated?: number;
}

/**
 * One completion, a step at a time. A chosen token that no hook replaces goes onto the tape, which the model sees, and
 * through the guard, which may take it back, into the transcript, where it is final.
 */
export class Completion<State> {
  private readonly tape: Tape;
  private readonly guard: PhraseGuard<State>;
  private readonly transcript: Transcript<State>;
  private readonly hooks: Hooks;
  private readonly decoder: Decoder<State>;
  /** What the window had dropped when the sequence last agreed with the tape; undefined if it may not agree. */
  private syncedAt?: number;
  private reusedTokens?: number;
  private injectedTokens = 0;
  private hasBegun = false;

  constructor(
    private readonly request: Request<State>,
    private readonly start: Start<State>,
  ) {
    const { model, options, prompt, stopTokens, signals, scheduling } = request;
    const { recorder, completion = 0 } = start;
    this.tape = new Tape(request.window, prompt.tokens);
    this.guard = new PhraseGuard(model.tokenizer, options.bannedPhrases);
    this.transcript = new Transcript(request, start.state, recorder);
    this.hooks = start.hooks ?? new Hooks(options, { prompt: prompt.tokens, completion }, recorder);
    const decoding = { ...options, stopTokens, signals, recorder, sequence: scheduling };
    this.decoder = new SequenceDecoder(model, recorder.watch(start.sequence), decoding);
  }

  /** What there is to report of it, however it ends. */
  get progress(): Partial<GenerationOutcome> {
    const { reusedTokens, injectedTokens } = this;
    return { reusedTokens, injectedTokens, speculation: this.decoder.speculation };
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
      if (!this.hasBegun) await this.begin();
      await this.step();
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

  /** The prompt, the transcript and what was injected. */
  private get finalLength(): number {
    return this.request.prompt.tokens.length + this.transcript.count + this.injectedTokens;
  }

  private get generated(): number {
    return this.tape.length - this.request.prompt.tokens.length - this.injectedTokens;
  }

  /** How many more tokens may be generated. */
  private get room(): number {
    return Math.min(this.request.limit - this.generated, this.request.window.room(this.tape.length));
  }

  /** Asks the hooks about the prompt, and takes in the resumed tokens. */
  private async begin(): Promise<void> {
    const { resume, options, signals } = this.request;
    this.hasBegun = true;
    if (!this.hooks.isEmpty) {
      this.obey(await this.hooks.beforePrompt());
      // Only the hooks know what they injected among the resumed tokens, so those are generated again.
      while (this.transcript.count < resume.length && !this.transcript.ending) await this.step();
      return;
    }
    const needsLogits = options.sampler?.advance !== undefined || options.logprobs !== undefined || signals;
    while (this.generated < resume.length && !this.transcript.ending) {
      if (needsLogits) await this.step(resume.slice(this.generated, this.generated + REPLAY_ROWS));
      else this.replay({ token: resume[this.generated], origin: 'plain', state: this.transcript.state });
      if (this.generated % REPLAY_ROWS === 0 && isSliceOver()) await nextTurn();
    }
  }

  private async step(forced?: readonly Token[]): Promise<void> {
    if (!this.transcript.ending && this.room > 0) {
      for (const choice of await this.choose(forced)) {
        if (forced) this.replay(choice);
        else if (!this.hooks.isEmpty && this.obey(await this.ask(choice))) break;
        else if (!this.accept(choice)) break;
      }
      this.tape.forgetBefore(this.finalLength);
    }
    if (this.room === 0) this.end({ finishReason: 'length' });
  }

  private async choose(forced?: readonly Token[]): Promise<Iterable<Choice<State>>> {
    const { sequence, evaluated = 0 } = this.start;
    this.request.options.signal?.throwIfAborted();
    const missing = this.sync();
    const kept = sequence.tokens.length;
    const choices = await this.decoder.step(missing, { ...this.stepOptions(), forced });
    this.reusedTokens ??= Math.min(kept + sequence.reusedRows - evaluated, this.request.prompt.tokens.length);
    return choices;
  }

  private ask({ signals }: Choice<State>): Promise<HookAction | undefined> {
    const { text } = this.transcript.output;
    return this.hooks.onToken({ index: this.generated, signals: signals as TokenSignals, text });
  }

  /** Returns whether there was anything to do. */
  private obey(action?: HookAction): boolean {
    if (action?.stop) this.end({ finishReason: 'stop' });
    else if (action?.inject) this.inject(action.inject);
    return action !== undefined;
  }

  private inject(text: string | ArrayLike<Token>): void {
    const { model, window } = this.request;
    const tokens = this.start.recorder.time(
      'tokenize',
      (encoded: Token[]) => encoded.length,
      () =>
        typeof text === 'string'
          ? model.tokenizer.encode(text, { bos: false })
          : checkTokens(text, model.info.vocabSize),
    );
    // Injected tokens are final, and so must be those before them.
    this.release(this.guard.release());
    if (tokens.length >= window.room(this.tape.length)) this.end({ finishReason: 'length' });
    if (this.transcript.ending) return;
    for (const token of tokens) this.tape.push(token);
    this.injectedTokens += tokens.length;
    this.transcript.noteInjection(tokens);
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
    this.release(final);
    return !this.transcript.ending;
  }

  private replay(choice: Choice<State>): void {
    this.tape.push(choice.token);
    this.release(this.guard.pass(choice));
  }

  private end(ending: Ending): void {
    this.release(this.guard.release());
    this.transcript.end(ending);
  }

  /** Makes choices final, up to the end of the text. */
  private release(choices: readonly Choice<State>[]): void {
    const { transcript } = this;
    for (const choice of choices) {
      if (transcript.ending) return;
      const resumed = this.request.resume.at(transcript.count);
      if (resumed === undefined) this.start.recorder.token(choice, transcript.count);
      else if (resumed !== choice.token) throw resumeMismatch(transcript.count);
      transcript.push(choice);
      // The caller already has a resumed token, and the text that it released.
      if (resumed !== undefined) transcript.skip();
    }
  }

  /** Rewinds the sequence to where it agrees with the tape, and gives the tokens that it lacks, at least one. */
  private sync(): Token[] {
    const { sequence, recorder } = this.start;
    if (this.syncedAt !== this.tape.dropped) {
      recorder.time(
        'prefix',
        (kept: number) => kept,
        () => rewindToShared(sequence, this.tape.visible().slice(0, -1)),
      );
    }
    this.syncedAt = this.tape.dropped;
    return this.tape.visible(sequence.tokens.length);
  }

  private stepOptions(): DecodeStep<State> {
    const { window, prompt, seed, options } = this.request;
    const { dropped, visibleLength } = this.tape;
    const promptLength = Math.max(Math.min(prompt.tokens.length, window.keep), prompt.tokens.length - dropped);
    const { state, recentSignals = [] } = this.guard.lastHeld ?? this.transcript;
    const droppedTokens = this.generated - (visibleLength - promptLength);
    return {
      // No draft or chunk crosses the point at which the window slides.
      maxTokens: Math.min(this.room, window.size - visibleLength + 1),
      context: { promptLength, droppedTokens, seed, state, completion: this.start.completion ?? 0 },
      recentSignals,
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
      ...(!this.hooks.isEmpty && { injectedTokens: this.injectedTokens }),
    };
    return { ...output, ...ending, usage, ...(seed !== undefined && { seed }), ...(speculation && { speculation }) };
  }
}

/** Rewinds a sequence to the longest prefix that it has in common with `tokens`, and gives its length. */
function rewindToShared(sequence: Sequence, tokens: readonly Token[]): number {
  const differing = sequence.tokens.findIndex((token, position) => token !== tokens[position]);
  sequence.rewind(differing < 0 ? sequence.tokens.length : differing);
  return sequence.tokens.length;
}

function resumeMismatch(index: number): TokenstepError {
  return new TokenstepError(
    'INVALID_ARGUMENT',
    `resume[${index}] is not the token that this request generates: with hooks, give the same seed and make them act as they did.`,
  );
}
