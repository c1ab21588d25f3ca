import { exp, log } from '@tokenstep/core';
import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { readBytes } from '../../files/read';
import { Settings } from '../../files/settings';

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

/**
 * The angles of a model that has one rope for the layers that see every position, and another for those with a sliding
 * window.
 *
 * @param bases - The base of each rope, where the settings leave it out.
 */
export async function globalAndLocalFrequencies(
  checkpoint: Checkpoint,
  headSize: number,
  bases: { readonly global: number; readonly local: number },
): Promise<[global: number[], local: number[]]> {
  const { settings } = checkpoint;
  const size = rotatedSize(checkpoint, headSize);
  const localBase = settings.positive(checkpoint.key('rope.freq_base_swa', 'rope_local_base_freq'), bases.local);
  if (checkpoint.kind === 'gguf') {
    const global = await ropeFrequencies(checkpoint, size, { base: bases.global });
    return [global, plainFrequencies(localBase, size).map(Math.fround)];
  }

  // transformers 5 writes a section for each kind of layer. Earlier versions write rope_scaling, for the global rope.
  const kinds = settings.section('rope_parameters');
  kinds.allowOnly('rope_type');
  const [global, local] = [kinds.section('full_attention'), kinds.section('sliding_attention')];
  for (const section of [global, local]) section.allowOnly('partial_rotary_factor', 1);
  const scaledGlobal = new Settings(settings.path, { ...global.values, ...settings.section('rope_scaling').values });
  return [
    configFrequencies(scaledGlobal, settings.positive('rope_theta', bases.global), size),
    configFrequencies(local, localBase, size),
  ];
}

/** How a model pairs the elements of a head if llama.cpp's converter reorders its queries and keys, as it does Llama's. */
export function llamaRopePairs(checkpoint: Checkpoint): 'adjacent' | 'halves' {
  return checkpoint.pick('adjacent', 'halves');
}

/** transformers 5 writes rope_parameters; earlier versions write rope_theta beside rope_scaling. */
export function ropeSection(config: Settings): Settings {
  return config.section(config.has('rope_scaling') ? 'rope_scaling' : 'rope_parameters');
}

/** Older configs call the setting `type`. */
export function ropeTypeKey(rope: Settings): string {
  return rope.has('rope_type') ? 'rope_type' : 'type';
}

/**
 * How many elements of a head are rotated.
 *
 * @param share - As {@link RopeDefaults.share}.
 */
export function rotatedSize(checkpoint: Checkpoint, headSize: number, share?: number): number {
  const { settings } = checkpoint;
  const key = checkpoint.key('rope.dimension_count', 'partial_rotary_factor');
  const rope = ropeSection(settings);
  if (share === undefined) {
    // GGUF counts the rotated elements, and a config gives their share.
    const wholeHead = checkpoint.pick(headSize, 1);
    for (const place of [settings, rope]) place.allowOnly(key, wholeHead);
  }
  const size =
    checkpoint.kind === 'gguf'
      ? settings.count(key, headSize)
      : Math.floor(headSize * rope.positive(key, settings.positive(key, share ?? 1)));
  if (size === 0 || size % 2 !== 0 || size > headSize || headSize > 512)
    throw invalidModel(checkpoint.path, `has heads of size ${headSize}, and rotates ${size} elements of each`);
  return size;
}

/** The angles of a rope with no scaling: pair `i` of `size` elements turns by `base ^ (-2i / size)` for each position. */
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
function configFrequencies(rope: Settings, base: number, size: number): number[] {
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
    const kept = ramp(turns, low, high);
    return kept * angle + ((1 - kept) * angle) / factor;
  });
}

/** 0 up to `low`, 1 from `high`, and a straight line between them. */
function ramp(value: number, low: number, high: number): number {
  if (value >= high) return 1;
  if (value <= low) return 0;
  return (value - low) / (high - low);
}
