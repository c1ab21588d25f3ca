import { exp, log } from '@tokenstep/core';
import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { readBytes } from '../../files/read';
import type { Settings } from '../../files/settings';

/** What a family's settings may leave out of its rope. */
export interface RopeDefaults {
  /** Default: 10,000. */
  readonly base?: number;
  /** The share of a head that is rotated. Without it, a model that rotates only a part is refused. */
  readonly share?: number;
}

/** The angle, for one position, of each rotated pair of a head: plain, scaled linearly, or scaled as Llama 3 does. */
export async function ropeFrequencies(
  checkpoint: Checkpoint,
  headSize: number,
  { base = 10_000, share }: RopeDefaults = {},
): Promise<number[]> {
  const size = rotatedSize(checkpoint, headSize, share);
  const { settings } = checkpoint;
  if (checkpoint.kind === 'gguf') return (await fromGguf(checkpoint, base, size)).map(Math.fround);
  return configFrequencies(ropeSection(settings), settings.positive('rope_theta', base), size);
}

/** transformers 5 writes rope_parameters; earlier versions write rope_theta beside rope_scaling. */
export function ropeSection(config: Settings): Settings {
  return config.section(config.has('rope_scaling') ? 'rope_scaling' : 'rope_parameters');
}

export function ropeTypeKey(rope: Settings): string {
  return rope.has('rope_type') ? 'rope_type' : 'type';
}

/** How many elements of a head are rotated. */
export function rotatedSize(checkpoint: Checkpoint, headSize: number, share?: number): number {
  const { settings } = checkpoint;
  const key = checkpoint.key('rope.dimension_count', 'partial_rotary_factor');
  const rope = ropeSection(settings);
  if (share === undefined) for (const place of [settings, rope]) place.allowOnly(key, checkpoint.pick(headSize, 1));
  const size =
    checkpoint.kind === 'gguf'
      ? settings.count(key, headSize)
      : Math.floor(headSize * rope.positive(key, settings.positive(key, share ?? 1)));
  if (size === 0 || size % 2 !== 0 || size > headSize || headSize > 512)
    throw invalidModel(checkpoint.path, `has heads of size ${headSize}, and rotates ${size} elements of each`);
  return size;
}

export function plainFrequencies(base: number, size: number): number[] {
  return Array.from({ length: size / 2 }, (_, pair) => exp((log(base) * -2 * pair) / size));
}

/** A tensor in which llama.cpp's converter has put one divisor for each pair. */
export async function readDivisors(checkpoint: Checkpoint, name: string, size: number): Promise<number[]> {
  const { format, path, offset, columns } = checkpoint.tensor(name, size / 2);
  if (format !== 'f32') throw invalidModel(checkpoint.path, `has a ${name} that is not F32`);
  const bytes = await readBytes(path, offset, 4 * columns);
  return Array.from({ length: columns }, (_, pair) => bytes.readFloatLE(4 * pair));
}

async function fromGguf(checkpoint: Checkpoint, base: number, size: number): Promise<number[]> {
  const { settings, architecture } = checkpoint;
  const key = (name: string): string => `${architecture}.rope.${name}`;
  settings.allowOnly(key('scaling.type'), 'none', 'linear');
  settings.allowOnly(key('scaling.attn_factor'), 1);
  const isScaled = settings.get(key('scaling.type')) !== 'none';
  const factor = isScaled ? settings.positive(key('scaling.factor'), settings.positive(key('scale_linear'), 1)) : 1;
  const frequencies = plainFrequencies(settings.positive(key('freq_base'), base), size).map((angle) => angle / factor);

  // This is how Llama 3's scaling is stored.
  if (!checkpoint.has('rope_freqs.weight')) return frequencies;
  const divisors = await readDivisors(checkpoint, 'rope_freqs.weight', size);
  return frequencies.map((angle, pair) => angle / divisors[pair]);
}

/** The angles that one section of a config.json describes. */
export function configFrequencies(rope: Settings, base: number, size: number): number[] {
  return scaled(rope, plainFrequencies(rope.positive('rope_theta', base), size)).map(Math.fround);
}

function scaled(rope: Settings, frequencies: number[]): number[] {
  rope.allowOnly(ropeTypeKey(rope), 'default', 'linear', 'llama3');
  const type = rope.text(ropeTypeKey(rope), 'default');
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
