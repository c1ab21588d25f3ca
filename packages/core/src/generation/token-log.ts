import type { PhaseRecorder } from '../contract/phases';
import type { SampleContext } from '../contract/sampler';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import type { Choice } from '../decoding/decoder-types';
import { sharedLength } from '../text/fragment';
import type { ContextWindow } from './context-window';

/** What the next token is chosen with. */
type SamplingState<State> = Pick<Choice<State>, 'state' | 'recentSignals'>;

/** The token that token healing took off the end of a prompt. */
export interface RemovedToken {
  readonly token: Token;
  /** The length of its text. */
  readonly bytes: number;
  /** The tokens that may take its place. */
  readonly allowed: readonly Token[];
}

/**
 * The tokens of one completion: its prompt, what was generated and what hooks injected. All are final but the last few,
 * which are pending. Under a sliding context window it stores only what the model can still see.
 */
export class TokenLog<State> {
  /** The choices of the tokens that are not final. */
  readonly pending: Choice<State>[] = [];
  injected = 0;
  promptLength: number;
  /** As it is after the last final token. */
  final: SamplingState<State>;
  private readonly stored: Token[];
  /** How many tokens after the window's kept prefix are no longer stored. */
  private forgotten = 0;
  /** How many tokens the window had dropped when the sequence last agreed with the log. Undefined if it may not. */
  private agreedAt?: number;

  /** @param limit - The most tokens to generate. */
  constructor(
    prompt: readonly Token[],
    private readonly window: ContextWindow,
    private readonly limit: number,
    state: State | undefined,
    private removed?: RemovedToken,
  ) {
    this.stored = [...prompt];
    this.promptLength = prompt.length;
    this.final = { state };
  }

  get length(): number {
    return this.stored.length + this.forgotten;
  }

  get finalLength(): number {
    return this.length - this.pending.length;
  }

  /** How many of its tokens were generated, pending ones included. */
  get generated(): number {
    return this.length - this.promptLength - this.injected;
  }

  get finalGenerated(): number {
    return this.generated - this.pending.length;
  }

  /** As it is after the last token. */
  get latest(): SamplingState<State> {
    return this.pending.at(-1) ?? this.final;
  }

  /** How many more tokens may be generated. */
  get room(): number {
    return Math.min(this.limit - this.generated, this.window.room(this.length));
  }

  /** How many one step may give. No draft crosses the point at which the window slides. */
  get roomInWindow(): number {
    return Math.min(this.room, this.window.size - this.visibleLength + 1);
  }

  /** What a sampler is told of the tokens that the model sees. */
  get historyLayout(): Pick<SampleContext, 'promptLength' | 'droppedTokens'> {
    const keptOfPrompt = Math.min(this.promptLength, this.window.keep);
    const promptLength = Math.max(keptOfPrompt, this.promptLength - this.dropped);
    return { promptLength, droppedTokens: this.generated - (this.visibleLength - promptLength) };
  }

  /** The only tokens that may come next, while the prompt's removed token has not been replaced. */
  get allowedNext(): readonly Token[] | undefined {
    return this.generated === 0 ? this.removed?.allowed : undefined;
  }

  /** How many bytes at the start of the generated token at `index` are the prompt's text, and so are not output. */
  promptBytesIn(index: number): number {
    return index === 0 ? (this.removed?.bytes ?? 0) : 0;
  }

  /** Gives the prompt its removed token back, unless a generated one has replaced it. */
  restorePrompt(): void {
    if (!this.removed || this.generated > 0) return;
    this.stored.push(this.removed.token);
    this.promptLength++;
    this.removed = undefined;
  }

  append(choice: Choice<State>): void {
    this.stored.push(choice.token);
    this.pending.push(choice);
  }

  /** Moves the mark past the first pending token. */
  finalizeNext(): Choice<State> {
    const choice = this.pending.shift() as Choice<State>;
    this.final = choice;
    return choice;
  }

  /** Drops all but the first `kept` pending tokens. */
  takeBack(kept: number): void {
    this.stored.length -= this.pending.splice(kept).length;
    this.agreedAt = undefined;
  }

  /** Whether a token could still be generated after this many more. */
  canInject(count: number): boolean {
    return count < this.window.room(this.length);
  }

  /** No token is pending. */
  inject(tokens: readonly Token[]): void {
    for (const token of tokens) this.stored.push(token);
    this.injected += tokens.length;
  }

  /** Frees the tokens that the model will not see again, however many are taken back. */
  forgetOutOfSight(): void {
    const count = this.window.dropped(this.finalLength) - this.forgotten;
    this.forgotten += this.stored.splice(this.window.keep, count).length;
  }

  /** The tokens that the model sees, from the one at `first` among them. */
  visible(first = 0): Token[] {
    const { keep } = this.window;
    const restStart = Math.max(first, keep) + this.dropped - this.forgotten;
    return this.stored.slice(first, keep).concat(this.stored.slice(restStart));
  }

  /** Rewinds a sequence to where it agrees with the log, and gives the tokens that it then lacks: at least one. */
  unseenBy(sequence: Sequence, recorder: PhaseRecorder): Token[] {
    if (this.agreedAt !== this.dropped) {
      const rewind = (): number => rewindToShared(sequence, this.visible().slice(0, -1));
      recorder.time('prefix', (kept: number) => kept, rewind);
    }
    this.agreedAt = this.dropped;
    return this.visible(sequence.tokens.length);
  }

  private get dropped(): number {
    return this.window.dropped(this.length);
  }

  private get visibleLength(): number {
    return this.length - this.dropped;
  }
}

/** Rewinds a sequence to the longest prefix that it has in common with `tokens`, and gives its length. */
function rewindToShared(sequence: Sequence, tokens: readonly Token[]): number {
  sequence.rewind(sharedLength(sequence.tokens, tokens));
  return sequence.tokens.length;
}
