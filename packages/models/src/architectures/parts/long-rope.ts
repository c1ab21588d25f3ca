// LongRoPE has one set of divisors for short sequences and one for long. Changing sets as a sequence grows would make
// a row depend on the tokens after it, so the context length that the model is loaded with chooses the set.
import { log } from '@tokenstep/core';
import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { plainFrequencies, readDivisors, ropeSection, ropeTypeKey } from './rope';

/** The rope of a model with LongRoPE, for one context length. */
export interface LongRope {
  /** The angle, for one position, of each rotated pair. */
  readonly frequencies: number[];
  /** What the rotated elements are multiplied by. */
  readonly scale: number;
  /** The longest sequence that the frequencies suit. */
  readonly contextLength: number;
}

/**
 * Reads a model's LongRoPE, or gives undefined if it has none.
 *
 * @param size - How many elements of a head are rotated.
 * @param longest - The longest sequence that the settings allow.
 * @param wanted - The load option `contextLength`. The long set of factors is used only if this is past the context
 * that the model was first trained with.
 */
export async function readLongRope(
  checkpoint: Checkpoint,
  size: number,
  longest: number,
  wanted = 0,
): Promise<LongRope | undefined> {
  const stored = checkpoint.kind === 'gguf' ? await fromGguf(checkpoint, size) : fromConfig(checkpoint, longest);
  if (!stored) return undefined;
  const { base, original, scale, short, long } = stored;
  const isWellFormed = (set: number[]): boolean => set.length === size / 2 && set.every((divisor) => divisor > 0);
  if (!Number.isFinite(scale) || !isWellFormed(short) || !isWellFormed(long))
    throw invalidModel(checkpoint.path, `does not have ${size / 2} short and long LongRoPE factors and a finite scale`);
  const isLong = wanted > original;
  const divisors = isLong ? long : short;
  const contextLength = isLong ? longest : Math.min(original, longest);
  const frequencies = plainFrequencies(base, size).map((angle, pair) => Math.fround(angle / divisors[pair]));
  return { frequencies, scale, contextLength };
}

interface Stored {
  readonly base: number;
  readonly original: number;
  readonly scale: number;
  readonly short: number[];
  readonly long: number[];
}

async function fromGguf(checkpoint: Checkpoint, size: number): Promise<Stored | undefined> {
  if (!checkpoint.has('rope_factors_long.weight')) return undefined;
  const { settings, architecture } = checkpoint;
  const key = (name: string): string => `${architecture}.rope.${name}`;
  settings.allowOnly(key('scaling.type'), 'none', 'longrope');
  settings.allowOnly(key('scaling.factor'), 1);
  return {
    base: settings.positive(key('freq_base'), 10_000),
    original: settings.count(key('scaling.original_context_length')),
    scale: settings.positive(key('scaling.attn_factor'), 1),
    short: await readDivisors(checkpoint, 'rope_factors_short.weight', size),
    long: await readDivisors(checkpoint, 'rope_factors_long.weight', size),
  };
}

function fromConfig({ settings }: Checkpoint, longest: number): Stored | undefined {
  const rope = ropeSection(settings);
  if (!['longrope', 'su'].includes(rope.text(ropeTypeKey(rope), 'default'))) return undefined;
  for (const key of ['short_mscale', 'long_mscale']) rope.allowOnly(key);
  const key = 'original_max_position_embeddings';
  const original = settings.count(key, rope.count(key, 4096));
  const stretch = Math.max(1, rope.positive('factor', longest / original));
  const [short, long] = ['short_factor', 'long_factor'].map((name) =>
    rope.list(name, (item): item is number => Number.isFinite(item)),
  );
  return {
    base: rope.positive('rope_theta', settings.positive('rope_theta', 10_000)),
    original,
    scale: rope.positive('attention_factor', Math.sqrt(1 + log(stretch) / log(original))),
    short,
    long,
  };
}
