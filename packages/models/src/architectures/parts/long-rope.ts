// LongRoPE has one set of divisors for short sequences and one for long. Changing sets as a sequence grows would make
// a row depend on the tokens after it, so the context length that the model is loaded with chooses the set.
import { log } from '@tokenstep/core';
import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { plainFrequencies, readDivisors, ropeSection, ropeTypeKey } from './rope';

export interface LongRope {
  readonly frequencies: number[];
  /** What the rotated elements are multiplied by. */
  readonly scale: number;
  /** The longest sequence that the frequencies suit. */
  readonly contextLength: number;
}

/** Undefined for a model without LongRoPE. The long set is used only if `wanted` is past the original context. */
export async function readLongRope(
  checkpoint: Checkpoint,
  size: number,
  longest: number,
  wanted = 0,
): Promise<LongRope | undefined> {
  const stored = checkpoint.kind === 'gguf' ? await fromGguf(checkpoint, size) : fromConfig(checkpoint, longest);
  if (!stored) return undefined;
  const { base, original, scale, short, long } = stored;
  if (
    !Number.isFinite(scale) ||
    [short, long].some((set) => set.length !== size / 2 || !set.every((divisor) => divisor > 0))
  )
    throw invalidModel(checkpoint.path, `does not have ${size / 2} short and long LongRoPE factors and a finite scale`);
  const [divisors, contextLength] = wanted > original ? [long, longest] : [short, Math.min(original, longest)];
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
