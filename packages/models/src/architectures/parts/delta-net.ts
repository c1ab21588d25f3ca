import { invalidModel } from '../../errors';
import type { Tensor } from '../../files/checkpoint';
import type { Activation } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import type { TensorRole } from './names';
import { commonDivisor, gather, partsOfHeads, someRows } from './views';

/** How a layer's DeltaNet departs from Qwen3.5's. */
export interface DeltaNetOptions {
  /** What is applied to the gate of its result. Default: `'silu'`. */
  readonly activation?: Activation;
  /** A buffer to write. Default: the result is added to `hidden`. */
  readonly output?: string;
}

/** A gated DeltaNet, which reads the buffer `normed`. */
export function deltaNet(layer: Layer, { activation = 'silu', output }: DeltaNetOptions = {}): Operations {
  const { checkpoint, settings } = layer;
  const { hidden, epsilon } = layer.shape;
  const keyHeads = settings.count('deltaKeyHeads');
  const keySize = settings.count('deltaKeySize');
  const heads = settings.count('deltaValueHeads');
  const valueSize = settings.count('deltaValueSize') / checkpoint.pick(heads, 1);
  const tapCount = settings.count('deltaTaps');
  if (heads % keyHeads !== 0) throw invalidModel(checkpoint.path, `has ${heads} value heads for ${keyHeads} key heads`);
  const valueWidth = heads * valueSize;
  const channels = 2 * keyHeads * keySize + valueWidth;

  // llama.cpp's converter tiles the value heads. Prism's leaves the output matrix grouped, so we group the rest again.
  // Qwen3-Next, which fuses its matrices key head by key head, is grouped in every file.
  const regroups = checkpoint.settings.flag('prism.hadamard.gdn_v_grouped', false);
  const isFused = layer.has('deltaBetaAlpha');
  const sharing = checkpoint.kind === 'gguf' && !regroups && !isFused ? 'tiled' : 'grouped';
  const ordered = (tensor: Tensor, headSize: number): WeightSource =>
    regroups && keyHeads < heads ? grouped(tensor, keyHeads, heads, headSize) : tensor;

  const perKeyHead = heads / keyHeads;
  const pair = (stacked: TensorRole, roles: TensorRole[], rows: number[], headSize: number): WeightSource[] => {
    const both = layer.has(stacked) && layer.weight(stacked, rows[0] + rows[1], hidden);
    return roles.map((role, index) =>
      ordered(both ? someRows(both, index * rows[0], rows[index]) : layer.weight(role, rows[index], hidden), headSize),
    );
  };
  const fused = (role: TensorRole, sizes: number[], ...wanted: number[][]): WeightSource[] => {
    const matrix = layer.weight(role, keyHeads * sizes.reduce((total, size) => total + size), hidden);
    return wanted.map((parts) => partsOfHeads(matrix, sizes, parts));
  };
  const [mixed, gate] = layer.has('deltaQueryKeyValueGate')
    ? fused(
        'deltaQueryKeyValueGate',
        [keySize, keySize, perKeyHead * valueSize, perKeyHead * valueSize],
        [0, 1, 2],
        [3],
      )
    : pair('deltaStackedInputs', ['deltaQueryKeyValue', 'deltaGate'], [channels, valueWidth], valueSize);
  const [beta, alpha] = isFused
    ? fused('deltaBetaAlpha', [perKeyHead, perKeyHead], [0], [1])
    : pair('deltaStackedGates', ['deltaBeta', 'deltaAlpha'], [heads, heads], 1);
  const products = [
    { weight: mixed, output: 'mixed' },
    { weight: gate, output: 'recalledGate' },
    { weight: alpha, output: 'alpha' },
    { weight: beta, output: 'beta' },
  ];
  const tapsShape = checkpoint.pick([channels, tapCount], [channels, 1, tapCount]);
  const taps = ordered(layer.weight('deltaConvolution', ...tapsShape), valueSize);
  // A folder stores the logarithm of the rate's size, and llama.cpp's converter turns that into the rate.
  const transform = checkpoint.pick(undefined, 'minusExp' as const);
  const rate = { ...ordered(layer.tensor('deltaRate', heads), 1), transform };
  const bias = ordered(layer.tensor('deltaBias', heads), 1);
  const weight = layer.weight('deltaNorm', valueSize);
  const rule = { alpha: 'alpha', beta: 'beta', rate, bias, keyHeads, keySize, sharing, epsilon: 1e-6 } as const;
  return [
    { op: 'matmul', input: 'normed', products },
    { op: 'convolve', input: 'mixed', taps, activation: 'silu', output: 'convolved' },
    { op: 'delta', input: 'convolved', ...rule, output: 'recalled' },
    { op: 'norm', kind: 'rms', input: 'recalled', output: 'recalled', weight, epsilon },
    { op: 'gate', input: 'recalled', gate: 'recalledGate', activation, output: 'recalled' },
    layer.merge('deltaOutput', 'recalled', valueWidth, output),
  ];
}

/**
 * Reorders the value heads at the end of a tensor. With key heads A and B:
 *
 *     tiled    A0 B0 A1 B1 A2 B2
 *     grouped  A0 A1 A2 B0 B1 B2
 */
function grouped(tensor: Tensor, keyHeads: number, heads: number, headSize: number): WeightSource {
  const length = tensor.rows === 1 ? tensor.columns : tensor.rows;
  const before = length - heads * headSize;
  // Rows move in runs that fit evenly both into a head and into the rows before the heads.
  const run = commonDivisor(headSize, before);
  const perKeyHead = heads / keyHeads;
  const order = Array.from({ length: length / run }, (_, index) => {
    if (index * run < before) return index;
    const head = Math.floor((index * run - before) / headSize);
    const tiled = (head % perKeyHead) * keyHeads + Math.floor(head / perKeyHead);
    return index + ((tiled - head) * headSize) / run;
  });
  return gather(tensor, run, order);
}
