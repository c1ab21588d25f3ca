import type { Draw, SampleContext, Sampler, Token, TopSampler } from '@tokenstep/core';
import { checkedBest, checkInteger, checkOptionNames, drawSeed, invalidArgument } from '@tokenstep/core/authoring';
import { Candidates } from './candidates';
import { Mirostat, type MirostatOptions } from './mirostat';
import { draw, noiseKey } from './noise';
import { checkProcessors, stageOf, type Processor, type Stage } from './processor';
import { warmUp } from './warm-up';

/** Above this many, handing over the best tokens one by one costs more than handing over the row. */
const MAX_TOP = 256;

/** The state of the samplers made here: Mirostat's `mu`, or nothing. */
export type SamplerState = number | undefined;

/** How a sampler draws from what its processors leave. */
export interface DrawOptions {
  /**
   * An integer from 0 to 2^53 - 1. Without one, the ready-made loop draws one for each generation and reports it, and
   * in a loop of your own each draw is independent, unless its context has a `seed`.
   */
  seed?: number;
  /** Adds Mirostat 2 as the last step. */
  mirostat?: MirostatOptions;
}

/** A sampler that runs `processors` in order, on a copy of the logits, and draws from what they leave. */
export function composeSampler(processors: readonly Processor[], options: DrawOptions = {}): Sampler<SamplerState> {
  checkOptionNames('composeSampler', options, { seed: true, mirostat: true });
  const { seed } = options;
  if (seed !== undefined) checkInteger('seed', seed, 0, Number.MAX_SAFE_INTEGER);
  warmUp();
  const stages = checkProcessors(processors).map(stageOf);
  const mirostat = options.mirostat && new Mirostat(options.mirostat);
  const candidates = new Candidates();

  const [earlierStages, lastStage] = [stages.slice(0, -1), stages.at(-1)];

  function seeded(given?: SampleContext<SamplerState>): SampleContext<SamplerState> {
    return { ...given, seed: given?.seed ?? seed ?? drawSeed() };
  }

  function process(toRun: readonly Stage[], history: readonly Token[], context: SampleContext<SamplerState>): void {
    for (const stage of toRun) stage.apply(candidates, history, context);
  }

  function choose(history: readonly Token[], given?: SampleContext<SamplerState>): Token {
    const context = seeded(given);
    const key = noiseKey(history, context);
    process(earlierStages, history, context);
    const drawn = mirostat ? undefined : lastStage?.drawAfter?.(candidates, key);
    if (drawn !== undefined) return drawn;
    lastStage?.apply(candidates, history, context);
    mirostat?.truncate(candidates, checkState(context.state));
    if (candidates.count === 1) return checkedBest({ token: candidates.tokens[0], logit: candidates.logits[0] });
    return draw(candidates, key);
  }

  const sampler: Sampler<SamplerState> = {
    seed: options.seed,
    sample(logits, history, context) {
      candidates.viewRow(logits);
      return choose(history, context);
    },
  };
  if (mirostat) {
    const advance: typeof sampler.advance = (state, token, logits, history = [], context) => {
      candidates.viewRow(logits);
      process(stages, history, seeded({ ...context, state }));
      mirostat.truncate(candidates, checkState(state));
      return mirostat.advance(candidates, checkState(state), token);
    };
    return { ...sampler, initialState: mirostat.initialState, advance };
  }
  const k = sufficientBest(stages);
  const sample: TopSampler<SamplerState>['sample'] = (best, history, context) => {
    candidates.viewBest(best);
    return choose(history, context);
  };
  const settings = k === 1 ? {} : drawSettings(stages);
  const describe = (context?: SampleContext<SamplerState>): Draw | undefined =>
    settings && { ...settings, topK: k, seed: seeded(context).seed, completion: context?.completion };
  return k <= MAX_TOP ? { ...sampler, top: { k, sample, draw: describe } } : sampler;
}

function checkState(state: SamplerState): number {
  if (typeof state === 'number') return state;
  throw invalidArgument(
    'context.state',
    'given for Mirostat: first sampler.initialState, then what advance gave',
    state,
  );
}

/** How many of the best tokens decide the outcome: a top-k's, if nothing but a temperature comes before it. */
function sufficientBest(stages: readonly Stage[]): number {
  if (stages.some((stage) => stage.needsRow)) return Infinity;
  return stages.find((stage) => stage.keepsBest !== Infinity)?.keepsBest ?? Infinity;
}

/** The stages as the settings of a draw, if each is one and they come in its order. */
function drawSettings(stages: readonly Stage[]): Partial<Draw> | undefined {
  const names = stages.map(({ setting = {} }) => Object.keys(setting).join());
  const inOrder = ['temperature', 'topK', 'topP', 'minP'].filter((name) => names.includes(name));
  if (names.join() !== inOrder.join()) return undefined;
  return stages.reduce<Partial<Draw>>((all, { setting }) => ({ ...all, ...setting }), {});
}
