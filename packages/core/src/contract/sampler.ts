import { checkInteger, checkNumber, invalidArgument } from '../errors';
import type { Candidate } from './reductions';
import type { Token } from './token';

/** Chooses the next token from a row of logits. */
export interface Sampler<State = undefined> {
  /**
   * A pure function of its arguments, if the sampler or the context has a seed. With neither, each call is an independent
   * draw. `history` is every token before the one being chosen.
   */
  sample(logits: Float32Array, history: readonly Token[], context?: SampleContext<State>): Token;
  /** The seed that it was made with. Without one, the ready-made loop draws one for each generation. */
  readonly seed?: number;
  /** Only for state that the history does not give. It is immutable JSON, and the loop owns it. */
  readonly initialState?: State;
  /** The state after `token` was chosen. The other arguments are those that `sample` had. */
  advance?(
    state: State,
    token: Token,
    logits: Float32Array,
    history?: readonly Token[],
    context?: SampleContext<State>,
  ): State;
  /** Declares that a few of the best tokens suffice, so that no vocabulary row need leave the backend. */
  readonly top?: TopSampler<State>;
}

/** The same choice as a sampler's `sample`, made from the best tokens alone. */
export interface TopSampler<State = undefined> {
  /** How many it needs. With 1, the sampler is greedy. */
  readonly k: number;
  /** Chooses among `best`, which is the best `k` tokens, best first. */
  sample(best: readonly Candidate[], history: readonly Token[], context?: SampleContext<State>): Token;
  /**
   * Describes the choice, so that a backend can guess it without asking. `sample` still checks every guess, so a wrong
   * description costs only time. Without one, only a sampler whose `k` is 1 is guessed.
   */
  draw?(context?: SampleContext<State>): Draw | undefined;
}

/** A choice as `@tokenstep/sampler` makes it, with that package's noise. The settings apply in this order. */
export interface Draw {
  /** What the logits are divided by. Default: 1. */
  readonly temperature?: number;
  /** How many of the best tokens take part. */
  readonly topK: number;
  /** Keeps the fewest of those that hold this share of their probability. Default: 1. */
  readonly topP?: number;
  /** Keeps those that are at least this many times as likely as the best. Default: 0. */
  readonly minP?: number;
  /** The seed of the noise. Default: 0. */
  readonly seed?: number;
  /** Which of several completions it is for. Default: 0. */
  readonly completion?: number;
}

/** What a sampler may know besides the logits and the history. */
export interface SampleContext<State = undefined> {
  /** How many tokens of the history are the prompt. */
  readonly promptLength?: number;
  /** How many generated tokens a sliding window has dropped from the history, less any that hooks injected. */
  readonly droppedTokens?: number;
  /** Which of several completions of one prompt this is, from 0. */
  readonly completion?: number;
  /** The seed of this generation, which wins over the sampler's own. */
  readonly seed?: number;
  /** The tokens that would end this generation. */
  readonly stopTokens?: readonly Token[];
  /** Set under token healing, where the first generated token may begin with the end of the prompt's text. */
  readonly tokenHealing?: boolean;
  /** The sampler's own state. */
  readonly state?: State;
}

/** Throws unless `sampler` is one. It is easy to give a sampler's settings in its place. */
export function checkSampler(sampler: unknown): void {
  if (typeof (sampler as Partial<Sampler> | null)?.sample === 'function') return;
  throw invalidArgument('sampler', 'one with a sample method, such as createSampler({ ... }) gives', sampler);
}

/** A draw with its defaults filled in. */
export function checkDraw({
  temperature = 1,
  topK,
  topP = 1,
  minP = 0,
  seed = 0,
  completion = 0,
}: Draw): Required<Draw> {
  checkNumber('draw.temperature', temperature, 0);
  checkInteger('draw.topK', topK, 1);
  checkNumber('draw.topP', topP, 0, 1);
  checkNumber('draw.minP', minP, 0, 1);
  checkInteger('draw.seed', seed, 0, Number.MAX_SAFE_INTEGER);
  checkInteger('draw.completion', completion, 0, Number.MAX_SAFE_INTEGER);
  return { temperature, topK, topP, minP, seed, completion };
}

/** A random seed. */
export function drawSeed(): number {
  return crypto.getRandomValues(new Uint32Array(1))[0];
}
