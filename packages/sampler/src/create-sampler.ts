import { TokenstepError, type Sampler } from '@tokenstep/core';
import { composeSampler, type SamplerState } from './compose';
import type { SamplerOptions } from './options';
import type { Processor } from './processor';
import { dry } from './processors/dry';
import { allowedTokens, logitBias, minTokens } from './processors/masks';
import { noRepeatNgram, penalties } from './processors/repetition';
import { GREEDY_BELOW, temperature } from './processors/temperature';
import { topK } from './processors/top-k';
import { minP, topNSigma, topP, typicalP, xtc } from './processors/truncation';

/** A sampler with the usual controls, in the order of {@link SamplerOptions}. `composeSampler` takes any order. */
export function createSampler(options: SamplerOptions = {}): Sampler<SamplerState> {
  const known = new Set<string>();
  function read<Key extends keyof SamplerOptions>(key: Key): SamplerOptions[Key] {
    known.add(key);
    return options[key];
  }
  /** A setting that is off adds no processor, so that it does not make the sampler need a whole row. */
  function optional<Key extends keyof SamplerOptions>(
    key: Key,
    make: (value: NonNullable<SamplerOptions[Key]>) => Processor,
    off?: number,
  ): Processor[] {
    const value = read(key);
    return value === undefined || value === off ? [] : [make(value)];
  }

  const [repeat = 1, frequency = 0, presence = 0] = [
    read('repeatPenalty'),
    read('frequencyPenalty'),
    read('presencePenalty'),
  ];
  const penalty = penalties({
    repeat,
    frequency,
    presence,
    lastN: read('penaltyLastN'),
    includePrompt: read('penalizePrompt'),
  });
  const adjustments = [
    ...optional('logitBias', logitBias),
    ...(repeat === 1 && frequency === 0 && presence === 0 ? [] : [penalty]),
    ...optional('dry', dry),
    ...optional('noRepeatNgram', noRepeatNgram, 0),
    ...optional('minTokens', minTokens, 0),
    ...(read('processors') ?? []),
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
  const [seed, mirostat] = [read('seed'), read('mirostat')];

  const unknown = Object.keys(options).find((key) => !known.has(key));
  if (unknown)
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      `There is no sampler option ${unknown}: use ${[...known].sort().join(', ')}.`,
    );
  const isGreedy = (options.temperature ?? 1) < GREEDY_BELOW;
  return isGreedy
    ? composeSampler(adjustments, { seed })
    : composeSampler([...adjustments, ...truncations], { seed, mirostat });
}
