import { exp, log } from '@tokenstep/core';
import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import type { Settings } from '../../files/settings';
import { stretched, yarnOfConfig, yarnOfGguf, type Yarn } from './yarn';

/** What a family's settings may leave out of its rope. */
export interface RopeDefaults {
  /** Default: 10,000. */
  readonly base?: number;
  /** The share of a head that is rotated. Without it, a model that rotates only a part is refused. */
  readonly share?: number;
}

/** A rope as its settings describe it. */
export interface ScaledRope {
  /** The angle, for one position, of each rotated pair of a head. */
  readonly frequencies: number[];
  /** What the rotated elements are multiplied by. Only YaRN has another than 1. */
  readonly scale: number;
  /** What YaRN multiplies the whole of each query and key by, in latent attention. */
  readonly wholeHeadScale: number;
}

/** What one of a model's two ropes is, where the settings do not say. */
export interface RopeKind {
  /** The width of the heads that it rotates. */
  readonly headSize: number;
  /** The base of its angles. */
  readonly base: number;
  /** The share of its pairs, the fastest, that turn at all. Default: 1. */
  readonly turningShare?: number;
}

/** A model's rope: plain, scaled linearly, scaled as Llama 3 does, or with YaRN. */
export async function readRope(
  checkpoint: Checkpoint,
  headSize: number,
  { base = 10_000, share }: RopeDefaults = {},
): Promise<ScaledRope> {
  const size = rotatedSize(checkpoint, headSize, share);
  const { settings } = checkpoint;
  if (checkpoint.kind === 'gguf') return fromGguf(checkpoint, base, size);
  return fromConfig(checkpoint, ropeSection(settings), settings.positive('rope_theta', base), size);
}

/** The angles of {@link readRope} alone. A rope that also has a scale is refused, since that would be lost. */
export async function ropeFrequencies(
  checkpoint: Checkpoint,
  headSize: number,
  defaults: RopeDefaults = {},
): Promise<number[]> {
  const { frequencies, scale } = await readRope(checkpoint, headSize, defaults);
  if (scale !== 1)
    checkpoint.settings.refuse("the rope scaling 'yarn'", `use a ${checkpoint.architecture} model without it`);
  return frequencies;
}

/**
 * The ropes of a model that has one for the layers that see every position, and another for those with a window.
 * Without `local`, that one is the global one with no scaling.
 */
export async function globalAndLocalRopes(
  checkpoint: Checkpoint,
  { global, local: ownLocal }: { readonly global: RopeKind; readonly local?: RopeKind },
): Promise<[global: ScaledRope, local: ScaledRope]> {
  const { settings, architecture } = checkpoint;
  const kinds = settings.section('rope_parameters');
  const statedBase = settings.positive(checkpoint.key('rope.freq_base', 'rope_theta'), global.base);
  const local = ownLocal ?? { ...global, base: kinds.positive('rope_theta', statedBase) };
  const localBase = settings.positive(checkpoint.key('rope.freq_base_swa', 'rope_local_base_freq'), local.base);
  rotatedSize(checkpoint, global.headSize);
  checkRotatedSize(checkpoint, local.headSize, local.headSize);
  if (checkpoint.kind === 'gguf') {
    settings.allowOnly(`${architecture}.rope.dimension_count_swa`, local.headSize);
    return [
      await fromGguf(checkpoint, global.base, global.headSize),
      unscaled(plainFrequencies(localBase, local.headSize)),
    ];
  }

  // transformers 5 writes a section for each kind of layer. Earlier versions write rope_scaling, for the global rope.
  // Some write a single section, which is enough only where the local rope follows from the global one.
  if (ownLocal) kinds.allowOnly('rope_type');
  const { turningShare } = global;
  const usual = turningShare === undefined ? {} : { rope_type: 'proportional', partial_rotary_factor: turningShare };
  const single = kinds.has('rope_type') ? kinds.values : usual;
  const stated = kinds.has('full_attention') ? kinds.section('full_attention').values : single;
  const sections = [
    settings.with({ ...stated, ...settings.section('rope_scaling').values }),
    kinds.section('sliding_attention'),
  ];
  for (const section of sections)
    if (section.get('rope_type') !== 'proportional') section.allowOnly('partial_rotary_factor', 1);
  return [
    fromConfig(checkpoint, sections[0], statedBase, global.headSize),
    fromConfig(checkpoint, sections[1], localBase, local.headSize),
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
  return checkRotatedSize(checkpoint, headSize, size);
}

function checkRotatedSize(checkpoint: Checkpoint, headSize: number, size: number): number {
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
  const bytes = await checkpoint.files.read(path, offset, 4 * columns);
  return Array.from({ length: columns }, (_, pair) => bytes.readFloatLE(4 * pair));
}

async function fromGguf(checkpoint: Checkpoint, usualBase: number, size: number): Promise<ScaledRope> {
  const { settings, architecture } = checkpoint;
  const key = (name: string): string => `${architecture}.rope.${name}`;
  settings.allowOnly(key('scaling.type'), 'none', 'linear', 'yarn');
  settings.allowOnly(key('scaling.attn_factor'), 1);
  const base = settings.positive(key('freq_base'), usualBase);
  // This is how Llama 3's scaling is stored, and the pairs of Gemma 4 that do not turn.
  const divisors = checkpoint.has('rope_freqs.weight') ? await readDivisors(checkpoint, 'rope_freqs.weight', size) : [];
  const divided = (angles: number[]): number[] => angles.map((angle, pair) => angle / (divisors[pair] ?? 1));

  const type = settings.get(key('scaling.type'));
  if (type === 'yarn') return withYarn(divided(plainFrequencies(base, size)), base, yarnOfGguf(checkpoint));
  const factor =
    type === 'none' ? 1 : settings.positive(key('scaling.factor'), settings.positive(key('scale_linear'), 1));
  return unscaled(divided(plainFrequencies(base, size).map((angle) => angle / factor)));
}

/** The rope that one section of a config.json describes. */
function fromConfig({ settings }: Checkpoint, rope: Settings, usualBase: number, size: number): ScaledRope {
  const base = rope.positive('rope_theta', usualBase);
  const plain = plainFrequencies(base, size);
  rope.allowOnly(ropeTypeKey(rope), 'default', 'linear', 'llama3', 'yarn', 'proportional');
  switch (rope.text(ropeTypeKey(rope), 'default')) {
    case 'linear':
      return unscaled(plain.map((angle) => angle / rope.positive('factor')));
    case 'llama3':
      return unscaled(scaledAsLlama3(rope, plain));
    case 'yarn':
      return withYarn(plain, base, yarnOfConfig(rope, settings.count('max_position_embeddings')));
    case 'proportional': {
      const turning = Math.floor(rope.positive('partial_rotary_factor', 1) * plain.length);
      return unscaled(plain.map((angle, pair) => (pair < turning ? angle / rope.positive('factor', 1) : 0)));
    }
    default:
      return unscaled(plain);
  }
}

function unscaled(frequencies: readonly number[]): ScaledRope {
  return { frequencies: frequencies.map(Math.fround), scale: 1, wholeHeadScale: 1 };
}

function withYarn(plain: readonly number[], base: number, yarn: Yarn): ScaledRope {
  return { ...unscaled(stretched(plain, base, yarn)), scale: yarn.scale, wholeHeadScale: yarn.wholeHeadScale };
}

function scaledAsLlama3(rope: Settings, frequencies: number[]): number[] {
  const factor = rope.positive('factor');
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
