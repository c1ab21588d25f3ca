import { exp, log } from '@tokenstep/core';
import { invalidModel, pastLimit } from '../errors';
import type { Checkpoint } from '../files/checkpoint';
import { LIMITS } from '../limits';
import type { Norm } from '../plan/operations';
import { vectorOf, type WeightSource } from '../plan/weights';
import type { Architecture, Operations } from './blueprint';
import { plainFrequencies } from './parts/rope';
import { transposed } from './parts/views';

/** BDH, the Dragon Hatchling: every layer has the same three matrices, and a state of fixed size in place of a cache. */
export const bdh: Architecture = (checkpoint) => {
  const { settings } = checkpoint;
  const form = checkpoint.key('position_encoding', 'position_encoding');
  settings.allowOnly(form, 'rotary', 'decay');
  const isRotary = settings.text(form, 'rotary') === 'rotary';
  const layers = checkpoint.count('block_count', 'n_layer');
  if (layers > LIMITS.bdhLayers) throw pastLimit(checkpoint.path, LIMITS.bdhLayers, 'layers');

  // A model saved after torch.compile has this in front of its names.
  const root = checkpoint.has('_orig_mod.encoder') ? '_orig_mod.' : '';
  checkpoint.ignore(/^(_orig_mod\.)?attn\.freqs$/);
  const table = checkpoint.tensor(`${root}embed.weight`, undefined, undefined);
  const size = table.columns;
  const first = checkpoint.tensor(`${root}encoder`, undefined, size, undefined);
  const [heads, neurons] = [first.rows / size, first.columns];
  if (isRotary && neurons % 2 !== 0) throw invalidModel(checkpoint.path, `has rotary heads of size ${neurons}`);
  const encoder = transposed(first, heads);
  const valueEncoder = transposed(checkpoint.tensor(`${root}encoder_v`, heads, size, neurons), heads);
  const decoder = transposed(checkpoint.tensor(`${root}decoder`, heads * neurons, size));
  const output = transposed(checkpoint.tensor(`${root}lm_head`, size, table.rows));
  const decay = vectorOf(
    'decay',
    slopes(checkpoint, heads, isRotary).map((slope) => exp(-slope)),
  );

  const norm = (input: string, to = input): Norm<WeightSource> => ({
    op: 'norm',
    kind: 'layer',
    input,
    output: to,
    size,
    epsilon: 1e-5,
  });
  const rotation: Operations = [
    { op: 'concat', inputs: ['active'], output: 'rotated' },
    { op: 'rope', buffer: 'rotated', table: 0, headSize: neurons, pairs: 'adjacent' },
  ];
  const layer: Operations = [
    {
      op: 'matmul',
      input: 'hidden',
      slabs: heads,
      products: [{ weight: encoder, activation: 'relu', output: 'active' }],
    },
    ...(isRotary ? rotation : []),
    { op: 'hebbian', key: isRotary ? 'rotated' : 'active', value: 'hidden', decay, output: 'recalled' },
    norm('recalled'),
    {
      op: 'matmul',
      input: 'recalled',
      slabs: heads,
      products: [{ weight: valueEncoder, activation: 'relu', output: 'gate' }],
    },
    { op: 'gate', input: 'active', gate: 'gate', output: 'active' },
    { op: 'matmul', input: 'active', products: [{ weight: decoder, output: 'update' }] },
    { ...norm('update', 'hidden'), add: true },
    norm('hidden'),
  ];
  return {
    operations: [
      { op: 'embed', table, by: 'token', output: 'hidden' },
      norm('hidden'),
      ...Array.from({ length: layers }, () => layer).flat(),
      { op: 'matmul', input: 'hidden', products: [{ weight: output, output: 'logits' }] },
    ],
    ropeTables: isRotary ? [plainFrequencies(65_536, neurons)] : [],
    contextLength: Infinity,
    byteLevel: true,
  };
};

/** How fast each head forgets. The rotary form never does. */
function slopes(checkpoint: Checkpoint, heads: number, isRotary: boolean): number[] {
  const key = checkpoint.key('decay_slopes', 'decay_slopes');
  if (isRotary) checkpoint.settings.allowOnly(key);
  const usual = Array.from({ length: heads }, (_, head) => (isRotary ? 0 : exp((-log(2) * head) / heads)));
  const given = checkpoint.settings.list(
    key,
    (slope): slope is number => Number.isFinite(slope) && Number(slope) >= 0,
    usual,
  );
  if (given.length !== heads) throw invalidModel(checkpoint.path, `has ${given.length} ${key} for ${heads} heads`);
  return given;
}
