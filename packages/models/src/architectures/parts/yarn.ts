// YaRN stretches a rope to a longer context. Pairs that turn often within the original context keep their angle, slow
// ones are divided by the factor, and the rotated elements are scaled up a little.
import { log } from '@tokenstep/core';
import type { Checkpoint } from '../../files/checkpoint';
import type { Settings } from '../../files/settings';

/** YaRN's settings, from either kind of file. */
export interface Yarn {
  readonly factor: number;
  /** The context that the model was first trained with. */
  readonly context: number;
  /** The turns within that context from which a pair keeps its angle, and up to which it is wholly divided. */
  readonly fastTurns: number;
  readonly slowTurns: number;
  /** Whether those two bounds are rounded outward to whole pairs. */
  readonly rounds: boolean;
  /** What the rotated elements are multiplied by. */
  readonly scale: number;
  /** What DeepSeek multiplies the whole of each query and key by. */
  readonly wholeHeadScale: number;
}

export function yarnOfConfig(rope: Settings, longest: number): Yarn {
  const context = rope.count('original_max_position_embeddings', longest);
  const factor = rope.positive('factor', longest / context);
  const [rotated, whole] = ['mscale', 'mscale_all_dim'].map((key) => (rope.get(key) ? rope.positive(key) : 0));
  const usualScale = rotated && whole ? growth(factor, rotated) / growth(factor, whole) : growth(factor, 1);
  return {
    factor,
    context,
    fastTurns: rope.positive('beta_fast', 32),
    slowTurns: rope.positive('beta_slow', 1),
    rounds: rope.flag('truncate', true),
    scale: rope.positive('attention_factor', usualScale),
    wholeHeadScale: growth(factor, whole),
  };
}

/** A GGUF file has no `mscale`. In the published models it equals `mscale_all_dim`, and llama.cpp assumes so too. */
export function yarnOfGguf({ settings, architecture }: Checkpoint): Yarn {
  const key = (name: string): string => `${architecture}.rope.scaling.${name}`;
  settings.allowOnly(key('yarn_ext_factor'), 1, -1);
  const factor = settings.positive(key('factor'));
  const multiplier = settings.get(key('yarn_log_multiplier')) ? settings.positive(key('yarn_log_multiplier')) : 0;
  // For DeepSeek the converter stores a tenth of the setting.
  const whole = architecture === 'deepseek2' ? 10 * multiplier : multiplier;
  return {
    factor,
    context: settings.count(key('original_context_length'), settings.count(`${architecture}.context_length`)),
    fastTurns: settings.positive(key('yarn_beta_fast'), 32),
    slowTurns: settings.positive(key('yarn_beta_slow'), 1),
    // Most files of gpt-oss are older than this key, and its config says false.
    rounds: settings.flag(key('yarn_truncate'), architecture !== 'gpt-oss'),
    scale: settings.positive(key('yarn_attn_factor'), whole ? 1 : growth(factor, 1)),
    wholeHeadScale: growth(factor, whole),
  };
}

/** @param frequencies - Those of the plain rope with this base. */
export function stretched(frequencies: readonly number[], base: number, yarn: Yarn): number[] {
  const pairs = frequencies.length;
  const pairThatTurns = (turns: number): number => (pairs * log(yarn.context / (turns * 2 * Math.PI))) / log(base);
  const [fast, slow] = [pairThatTurns(yarn.fastTurns), pairThatTurns(yarn.slowTurns)];
  const low = Math.max(0, yarn.rounds ? Math.floor(fast) : fast);
  const high = Math.min(2 * pairs - 1, yarn.rounds ? Math.ceil(slow) : slow);
  return frequencies.map((angle, pair) => {
    const divided = Math.min(1, Math.max(0, (pair - low) / (high - low || 0.001)));
    return (divided * angle) / yarn.factor + (1 - divided) * angle;
  });
}

function growth(factor: number, strength: number): number {
  return factor <= 1 ? 1 : 1 + 0.1 * strength * log(factor);
}
