import type { Model } from '../contract/model';
import { UNTIMED, type PhaseRecorder } from '../contract/phases';
import { checkSampler, drawSeed, type SampleContext } from '../contract/sampler';
import type { Sequence, StepOptions } from '../contract/sequence';
import { checkTokens, type Token } from '../contract/token';
import { checkInteger } from '../errors';
import { checkOptionNames, type OptionNames } from '../option-names';
import { acceptDraft } from './accept-draft';
import { adaptiveLength } from './adaptive-length';
import { Chooser, isMasked } from './chooser';
import { DECODING_OPTIONS, type Choice, type Decoder, type DecoderOptions, type DecodeStep } from './decoder-types';
import { fixedLength, type DraftOutcome, type DraftPolicy } from './draft-length';
import { Reader } from './reader';
import { Speculator } from './speculator';
import type { SpeculationStatistics, TokenOrigin } from './statistics';

const DECODER_OPTIONS: OptionNames<DecoderOptions> = {
  ...DECODING_OPTIONS,
  stopTokens: true,
  sequence: true,
  recorder: true,
};

const STEP_OPTIONS: OptionNames<DecodeStep> = {
  maxTokens: true,
  context: true,
  recentSignals: true,
  allowed: true,
  banned: true,
  forced: true,
  signal: true,
};

/** Makes a {@link Decoder} for a sequence of `model`. */
export function createDecoder<State = undefined>(
  model: Model,
  sequence: Sequence,
  options: DecoderOptions<State> = {},
): Decoder<State> {
  checkOptionNames('createDecoder', options, DECODER_OPTIONS);
  return new SequenceDecoder(model, sequence, options);
}

/** A step that has been evaluated. */
interface Rows {
  /** The row after which the first token is chosen. */
  readonly first: number;
  /** The tokens of the rows after that one. */
  readonly ahead: readonly Token[];
  /** Set for a step that the speculator should hear of. */
  readonly timing?: Pick<DraftOutcome, 'draftMs' | 'stepMs' | 'batch'>;
}

class SequenceDecoder<State> implements Decoder<State> {
  private readonly chooser: Chooser;
  private readonly reader: Reader;
  private readonly recorder: PhaseRecorder;
  private readonly speculator?: Speculator;
  private readonly stopTokens: readonly Token[];
  /** One for all of its steps, so that a drafter and the model see the same noise. */
  private readonly seed?: number;
  private promptLength?: number;
  private state?: State;
  /** How many rows there have been since the last that was drafted, or gave no token. */
  private plainRun = 0;

  constructor(
    private readonly model: Model,
    private readonly sequence: Sequence,
    private readonly options: DecoderOptions<State>,
  ) {
    const { sampler, drafter, greedyChunk = 1, onDraftError, recorder = UNTIMED } = options;
    checkInteger('greedyChunk', greedyChunk, 1);
    if (sampler !== undefined) checkSampler(sampler);
    this.seed = sampler && (sampler.seed ?? drawSeed());
    this.recorder = recorder;
    this.reader = new Reader(sequence, options, recorder);
    this.chooser = new Chooser(sequence, model.info.vocabSize, sampler, this.reader.needs);
    this.stopTokens = options.stopTokens ?? model.info.stopTokens;
    this.state = sampler?.initialState;
    const setup = { model, sampler, sequence: options.sequence, forkHead: sequence.forkHead };
    this.speculator =
      drafter && new Speculator(drafter, draftPolicy(model, options.draftLength), setup, recorder, onDraftError);
  }

  get speculation(): SpeculationStatistics | undefined {
    return this.speculator?.statistics;
  }

  async step(tokens: readonly Token[], step: DecodeStep<State> = {}): Promise<Iterable<Choice<State>>> {
    checkOptionNames('A step of a decoder', step, STEP_OPTIONS);
    const length = this.sequence.tokens.length + tokens.length;
    const { maxTokens = Infinity } = step;
    if (maxTokens !== Infinity) checkInteger('maxTokens', maxTokens, 1);
    if (step.allowed !== undefined) checkTokens(step.allowed, this.model.info.vocabSize);
    this.promptLength ??= length;
    this.reader.recentSignals = step.recentSignals ?? this.reader.recentSignals;
    const context = {
      promptLength: this.promptLength,
      stopTokens: this.stopTokens,
      state: this.state,
      seed: this.seed,
      ...step.context,
    };
    const rowsAhead = Math.max(0, Math.min(maxTokens - 1, this.model.info.contextLength - length));
    return this.choices(await this.evaluate(tokens, rowsAhead, { ...step, context }), step, context);
  }

  dispose(): void {
    this.speculator?.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @param rowsAhead - How many rows may follow those of `tokens`. */
  private async evaluate(tokens: readonly Token[], rowsAhead: number, step: DecodeStep<State>): Promise<Rows> {
    const { sequence, chooser, speculator } = this;
    const { forced = [], context = {}, signal } = step;
    // Rows ahead need outputs for every row of the step, which a prefill cannot afford.
    const isDecode = tokens.length === 1;
    const room = isDecode && !isMasked(step) ? rowsAhead : 0;
    const isForced = forced.length > 0;

    const started = performance.now();
    const request = { maxTokens: isForced ? 0 : room, context, signal };
    const draft = (await speculator?.propose(sequence.tokens, tokens[0], request)) ?? [];
    const drafted = performance.now();
    let batch: DraftOutcome['batch'];
    const onBatch: StepOptions['onBatch'] = speculator && ((report) => (batch = report));

    const mayChunk = room > 0 && !isForced && draft.length === 0;
    const chunk = mayChunk ? this.stepChunk(tokens[0], room + 1, context, { signal, onBatch }) : undefined;
    if (chunk) {
      const ahead = await chunk;
      // To the policy, each of its rows is a plain step.
      const perRow = (ms: number): number => ms / (ahead.length + 1);
      const times = { draftMs: perRow(drafted - started), stepMs: perRow(performance.now() - drafted) };
      for (let row = 0; row <= ahead.length; row++) speculator?.observe({ drafted: 0, accepted: 0, ...times, batch });
      return { first: 0, ahead };
    }

    // The last forced token is only chosen, so it needs no row.
    const ahead = isForced ? forced.slice(0, Math.min(room, forced.length - 1)) : draft;
    const needsWholeRows = isMasked(step) || isForced;
    const needs = chooser.needs(ahead.length > 0 ? 'all' : 'last', needsWholeRows);
    await sequence.step([...tokens, ...ahead], { ...needs, signal, onBatch });

    const rows = { first: tokens.length - 1, ahead };
    if (!speculator || isForced || !isDecode) return rows;
    return { ...rows, timing: { draftMs: drafted - started, stepMs: performance.now() - drafted, batch } };
  }

  /** Lets the backend take several steps by itself, if it can. Gives the tokens of the rows after the first. */
  private stepChunk(
    token: Token,
    mostRows: number,
    context: SampleContext<State>,
    how: Pick<StepOptions, 'signal' | 'onBatch'>,
  ): Promise<Token[]> | undefined {
    const { sequence, chooser, stopTokens } = this;
    // A long chunk would pass by the places where a drafter has something to offer.
    const greedyChunk = this.speculator && this.options.greedyChunk !== 1 ? undefined : this.options.greedyChunk;
    const options = { stopTokens, reductions: chooser.needs('all').reductions, ...how };
    // Chunks grow while they are used to their end, so at most a third of all rows go to waste.
    const rows = Math.min(mostRows, greedyChunk ?? 1 + Math.floor(this.plainRun / 2));
    if (rows === 1) return undefined;
    if (greedyChunk !== undefined && chooser.isGreedy)
      return sequence.stepGreedy?.(token, rows, options).then((chosen) => chosen.slice(0, -1));
    const draw = sequence.stepAhead && chooser.draw(context);
    return draw && sequence.stepAhead(token, rows, { ...options, draw });
  }

  /** Chooses a token after each row, for as long as the choices agree with the rows ahead. */
  private *choices(rows: Rows, step: DecodeStep<State>, initial: SampleContext<State>): Generator<Choice<State>> {
    const { sequence, chooser, reader, recorder } = this;
    const { first, ahead, timing } = rows;
    const { forced = [] } = step;
    let context = initial;
    let depth = 0;
    let accepted = 0;
    const choose = (row: number): Token =>
      recorder.time('sample', 1, () => {
        const token = forced.at(depth) ?? chooser.choose(row, context, step);
        this.state = chooser.advance(row, token, context, step) as State;
        context = { ...context, state: this.state };
        return token;
      });
    try {
      for (const token of acceptDraft(sequence, ahead, choose, first)) {
        const origin = originOf(token, timing && ahead.at(depth));
        if (origin === 'draft') accepted++;
        const reading = reader.read(first + depth, token);
        depth++;
        yield { token, origin, state: this.state, ...reading };
        if (forced.length === 0 && this.stopTokens.includes(token)) return;
      }
    } finally {
      const hadDraft = timing !== undefined && ahead.length > 0;
      this.plainRun = depth > ahead.length && !hadDraft ? this.plainRun + depth : 0;
      if (timing) this.speculator?.observe({ drafted: ahead.length, accepted, ...timing });
    }
  }
}

/** @param drafted - What a drafter guessed in the token's place, if anything. */
function originOf(token: Token, drafted: Token | undefined): TokenOrigin {
  if (drafted === undefined) return 'plain';
  return token === drafted ? 'draft' : 'correction';
}

function draftPolicy(model: Model, length: DecoderOptions['draftLength']): DraftPolicy {
  if (length === undefined) return adaptiveLength(model);
  if (typeof length === 'function') return length();
  if (typeof length !== 'object') return fixedLength(length);
  checkOptionNames('draftLength', length, { max: true, min: true });
  return fixedLength(length.max, length.min);
}
