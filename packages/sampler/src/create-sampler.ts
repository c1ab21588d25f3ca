import type { Sampler } from '@tokenstep/core';
import { checkOptionNames } from '@tokenstep/core/authoring';
import { composeSampler, type SamplerState } from './compose';
import { SAMPLER_OPTIONS, type SamplerOptions } from './options';
import { checkProcessors, type Processor } from './processor';
import { dry } from './processors/dry';
import { allowedTokens, logitBias, minTokens } from './processors/masks';
import { noRepeatNgram, penalties } from './processors/repetition';
import { GREEDY_BELOW, temperature } from './processors/temperature';
import { topK } from './processors/top-k';
import { minP, topNSigma, topP, typicalP, xtc } from './processors/truncation';

/** A sampler with the usual controls, in the order of {@link SamplerOptions}. `composeSampler` takes any order. */
export function createSampler(options: SamplerOptions = {}): Sampler<SamplerState> {
  checkOptionNames('createSampler', options, SAMPLER_OPTIONS);
  /** A setting that is off adds no processor, so that it does not make the sampler need a whole row. */
  function optional<Key extends keyof SamplerOptions>(
    key: Key,
    make: (value: NonNullable<SamplerOptions[Key]>) => Processor,
    off?: number,
  ): Processor[] {
    const value = options[key];
    return value === undefined || value === off ? [] : [make(value)];
  }

  const { repeatPenalty: repeat = 1, frequencyPenalty: frequency = 0, presencePenalty: presence = 0 } = options;
  const { penaltyLastN: lastN, penalizePrompt: includePrompt, processors = [], seed, mirostat } = options;
  const penalty = penalties({ repeat, frequency, presence, lastN, includePrompt });
  const adjustments = [
    ...optional('logitBias', logitBias),
    ...(repeat === 1 && frequency === 0 && presence === 0 ? [] : [penalty]),
    ...optional('dry', dry),
    ...optional('noRepeatNgram', noRepeatNgram, 0),
    ...optional('minTokens', minTokens, 0),
    ...checkProcessors(processors),
    ...optional('allowedTokens', allowedTokens),
    ...optional('temperature', temperature, 1),
  ];
  const truncations = [
    ...optional('topNSigma', topNSigma, 0),
    ...optional('topK', topK, 0),
    ...optional('topP', topP, 1),
    ...optional('minP', minP, 0),
    ...optional('typicalP', typicalP, 1),
    ...optional('xtc', xtc),
  ];
  const isGreedy = (options.temperature ?? 1) < GREEDY_BELOW;
  return isGreedy
    ? composeSampler(adjustments, { seed })
    : composeSampler([...adjustments, ...truncations], { seed, mirostat });
}
