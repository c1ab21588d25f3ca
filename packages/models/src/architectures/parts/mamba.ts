import { isDeepStrictEqual } from 'node:util';
import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { someRows } from './views';

/**
 * A Mamba-2 mixer, on the buffer `normed`.
 *
 * @param output - A buffer to write. Default: the result is added to `hidden`.
 */
export function mamba(layer: Layer, output?: string): Operations {
  const { checkpoint } = layer;
  const { hidden, epsilon } = layer.shape;
  refuseVariants(checkpoint);
  const groups = layer.settings.count('mambaGroups');
  const keySize = layer.settings.count('mambaKeySize');
  const heads = layer.settings.count('mambaHeads');
  const width = layer.weight('mambaOutput', hidden, undefined).columns;
  if (width % groups !== 0) throw invalidModel(checkpoint.path, `has ${groups} groups in a mixer of width ${width}`);
  const channels = width + 2 * groups * keySize;

  const all = layer.weight('mambaInput', width + channels + heads, hidden);
  const products = [
    { weight: someRows(all, 0, width), output: 'scanGate' },
    { weight: someRows(all, width, channels), output: 'mixed' },
    { weight: someRows(all, width + channels, heads), output: 'step' },
  ];
  const taps = layer.weight('mambaConvolution', ...checkpoint.pick([channels, undefined], [channels, 1, undefined]));
  const tapsBias = checkpoint.optional(`${layer.name('mambaConvolution')}.bias`, channels);
  // A folder stores the logarithm of the rate's size, and llama.cpp's converter turns that into the rate.
  const rate = { ...layer.vector('mambaRate', heads), transform: checkpoint.pick(undefined, 'minusExp' as const) };
  const rule = {
    rate,
    bias: layer.vector('mambaBias', heads),
    skip: layer.vector('mambaSkip', heads),
    groups,
    keySize,
  };
  const inPlace = { input: 'scanned', output: 'scanned' };
  return [
    { op: 'matmul', input: 'normed', products },
    { op: 'convolve', input: 'mixed', taps, bias: tapsBias, activation: 'silu', output: 'convolved' },
    { op: 'mamba', input: 'convolved', step: 'step', ...rule, output: 'scanned' },
    { op: 'gate', ...inPlace, gate: 'scanGate', activation: 'silu' },
    { op: 'norm', kind: 'rms', ...inPlace, size: width / groups, epsilon },
    { op: 'scale', ...inPlace, weight: layer.vector('mambaNorm', width) },
    layer.merge('mambaOutput', 'scanned', width, output),
  ];
}

/** Refuses another activation, and bounds on the step. transformers 5 writes infinity as an object. */
function refuseVariants({ settings }: Checkpoint): void {
  settings.allowOnly('mamba_hidden_act', 'silu', 'swish');
  const unbounded = [Infinity, { __float__: 'Infinity' }].map((infinity) => [0, infinity]);
  for (const key of ['time_step_limit', 'mamba_dt_limit'])
    if (!unbounded.some((limits) => isDeepStrictEqual(settings.get(key), limits))) settings.allowOnly(key);
}
