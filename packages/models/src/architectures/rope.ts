import { exp, log } from '@tokenstep/core';
import { invalidModel } from '../errors';
import type { Checkpoint } from '../files/checkpoint';
import { readBytes } from '../files/read';
import type { Settings } from '../files/settings';

/** The angle, for one position, of each rotated pair of a head: plain, scaled linearly, or scaled as Llama 3 does. */
export async function ropeFrequencies(checkpoint: Checkpoint, headSize: number): Promise<number[]> {
  if (headSize % 2 !== 0 || headSize > 512) throw invalidModel(checkpoint.path, `has heads of size ${headSize}`);
  const frequencies =
    checkpoint.kind === 'gguf' ? await fromGguf(checkpoint, headSize) : fromConfig(checkpoint.settings, headSize);
  return frequencies.map(Math.fround);
}

function plain(base: number, headSize: number): number[] {
  return Array.from({ length: headSize / 2 }, (_, pair) => exp((log(base) * -2 * pair) / headSize));
}

async function fromGguf(checkpoint: Checkpoint, headSize: number): Promise<number[]> {
  const { settings, architecture } = checkpoint;
  const key = (name: string): string => `${architecture}.rope.${name}`;
  settings.allowOnly(key('scaling.type'), 'none', 'linear');
  settings.allowOnly(key('scaling.attn_factor'), 1);
  settings.allowOnly(key('dimension_count'), headSize);
  const isScaled = settings.get(key('scaling.type')) !== 'none';
  const factor = isScaled ? settings.positive(key('scaling.factor'), settings.positive(key('scale_linear'), 1)) : 1;
  const frequencies = plain(settings.positive(key('freq_base'), 10_000), headSize).map((angle) => angle / factor);

  // The converter turns Llama 3's scaling into one divisor for each pair.
  const divisors = checkpoint.optional('rope_freqs.weight', headSize / 2);
  if (!divisors) return frequencies;
  if (divisors.format !== 'f32') throw invalidModel(checkpoint.path, 'has a rope_freqs.weight that is not F32');
  const bytes = await readBytes(divisors.path, divisors.offset, 4 * divisors.columns);
  return frequencies.map((angle, pair) => angle / bytes.readFloatLE(4 * pair));
}

function fromConfig(config: Settings, headSize: number): number[] {
  // transformers 5 writes rope_parameters; earlier versions write rope_theta beside rope_scaling.
  const rope = config.section(config.has('rope_scaling') ? 'rope_scaling' : 'rope_parameters');
  const typeKey = rope.has('rope_type') ? 'rope_type' : 'type';
  rope.allowOnly(typeKey, 'default', 'linear', 'llama3');
  for (const settings of [config, rope]) settings.allowOnly('partial_rotary_factor', 1);
  const frequencies = plain(rope.positive('rope_theta', config.positive('rope_theta', 10_000)), headSize);
  const type = rope.text(typeKey, 'default');
  if (type === 'default') return frequencies;

  const factor = rope.positive('factor');
  if (type === 'linear') return frequencies.map((angle) => angle / factor);

  // Pairs that turn often within the original context keep their angle, and slow ones are divided by the factor.
  const [low, high] = [rope.positive('low_freq_factor'), rope.positive('high_freq_factor')];
  const context = rope.count('original_max_position_embeddings');
  return frequencies.map((angle) => {
    const turns = (context * angle) / (2 * Math.PI);
    const kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    return kept * angle + ((1 - kept) * angle) / factor;
  });
}
