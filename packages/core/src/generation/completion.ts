import type { Sampler } from '../contract/sampler';
import type { Sequence } from '../contract/sequence';
import type { Token } from '../contract/token';
import { createDecoder } from '../decoding/decoder';
import type { Decoder } from '../decoding/decoder-types';
import { Hooks } from './hooks';
import { withMinTokens } from './min-tokens';
import { OutputWriter, type Ending } from './output';
import { PhraseGuard } from './phrase-guard';
import type { Request } from './request';
import type { GenerateResult, StreamChunk, Usage } from './result';
import { Resumption } from './resumption';
import type { GenerationOutcome, Recorder } from './telemetry';
import { TokenLog } from './token-log';

/** Where a completion starts from. */
export interface Start<State> {
  /** It may hold any tokens: the part that agrees with the prompt is reused. */
  readonly sequence: Sequence;
  readonly state: State | undefined;
  readonly recorder: Recorder;
  /** Which of several completions it is. Default: 0. */
  readonly index?: number;
  /** Its hooks, if they had to be made before it. */
  readonly hooks?: Hooks;
  /** Tokens of the sequence that were evaluated for this very request, and so do not count as reused. */
  readonly evaluated?: number;
}

/** The parts that `runLoop` works with for one completion of a request, and what there is to report of it. */
export class Completion<State> {
  readonly index: number;
  readonly sequence: Sequence;
  readonly recorder: Recorder;
  readonly log: TokenLog<State>;
  readonly hooks: Hooks;
  readonly guard: PhraseGuard;
  readonly resumption: Resumption<State>;
  readonly output: OutputWriter<State>;
  readonly decoder: Decoder<State>;
  private readonly evaluated: number;
  private reusedTokens?: number;

  constructor(
    readonly request: Request<State>,
    { sequence, state, recorder, index = 0, hooks, evaluated = 0 }: Start<State>,
  ) {
    const { model, options, prompt, stopTokens, signals, scheduling } = request;
    const { minTokens = 0, logprobs, drafter, draftLength, onDraftError, greedyChunk } = options;
    this.index = index;
    this.sequence = sequence;
    this.recorder = recorder;
    this.evaluated = evaluated;
    this.log = new TokenLog(prompt.tokens, request.window, request.limit, state, request.removed);
    this.hooks = hooks ?? new Hooks(model, options, { prompt: prompt.tokens, completion: index }, recorder);
    this.guard = new PhraseGuard(model.tokenizer, options.bannedPhrases);
    this.resumption = new Resumption(request, this.log, !this.hooks.isEmpty);
    this.output = new OutputWriter(request, recorder);
    const sampler =
      minTokens > 0 ? (withMinTokens(minTokens, stopTokens, options.sampler) as Sampler<State>) : options.sampler;
    const decoding = { sampler, logprobs, signals, drafter, draftLength, onDraftError, greedyChunk, stopTokens };
    this.decoder = createDecoder(model, recorder.watch(sequence), { ...decoding, recorder, sequence: scheduling });
  }

  /** What there is to report of it, however it ends. */
  get progress(): Partial<GenerationOutcome> {
    const { reusedTokens, log, decoder } = this;
    return { reusedTokens, injectedTokens: log.injected, speculation: decoder.speculation };
  }

  /** Told after each step how many tokens it did not have to evaluate. Only the first step's are the prompt's. */
  noteReuse(tokens: number): void {
    this.reusedTokens ??= Math.min(tokens - this.evaluated, this.request.prompt.tokens.length);
  }

  /** What has been emitted since the last chunk. Once the output has ended, it has the result too. */
  takeChunk(): StreamChunk {
    const { ending } = this.output;
    const chunk = { ...this.output.takeChunk(), completion: this.index };
    return ending ? { ...chunk, result: this.result(ending) } : chunk;
  }

  /** What a session keeps: the final tokens that are in sight, and the sampler's state after them. */
  settle(): { tokens: Token[]; samplerState: State | undefined } {
    this.log.takeBack(0);
    this.log.restorePrompt();
    return { tokens: this.log.visible(), samplerState: this.log.final.state };
  }

  dispose(): void {
    this.decoder.dispose();
  }

  private result(ending: Ending): GenerateResult {
    this.log.restorePrompt();
    const { seed } = this.request;
    const { speculation } = this.decoder;
    const result = { ...this.output.whole, ...ending, usage: this.usage(ending) };
    return { ...result, ...(seed !== undefined && { seed }), ...(speculation && { speculation }) };
  }

  private usage(ending: Ending): Usage {
    const { log, request } = this;
    // A stop token is chosen after the whole log. Any other last choice is itself the log's last token.
    const isLastChoiceLogged = log.finalGenerated > 0 && typeof ending.stoppedBy !== 'number';
    const lengthAtLastChoice = isLastChoiceLogged ? log.finalLength - 1 : log.finalLength;
    const usage = {
      promptTokens: log.promptLength,
      reusedTokens: this.reusedTokens ?? 0,
      completionTokens: log.finalGenerated,
      droppedTokens: request.window.dropped(lengthAtLastChoice),
      droppedMessages: request.prompt.droppedMessages,
    };
    return this.hooks.isEmpty ? usage : { ...usage, injectedTokens: log.injected };
  }
}
