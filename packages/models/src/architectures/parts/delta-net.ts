import { invalidModel } from '../../errors';
import type { Tensor } from '../../files/checkpoint';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { gather } from './views';

/** A gated DeltaNet, which reads the buffer `normed` and adds to `hidden`. */
export function deltaNet(layer: Layer): Operations {
  const { checkpoint } = layer;
  const { hidden, epsilon } = layer.shape;
  const keyHeads = checkpoint.count('ssm.group_count', 'linear_num_key_heads');
  const keySize = checkpoint.count('ssm.state_size', 'linear_key_head_dim');
  const heads = checkpoint.count('ssm.time_step_rank', 'linear_num_value_heads');
  const valueSize = checkpoint.count('ssm.inner_size', 'linear_value_head_dim') / checkpoint.pick(heads, 1);
  const tapCount = checkpoint.count('ssm.conv_kernel', 'linear_conv_kernel_dim');
  if (heads % keyHeads !== 0) throw invalidModel(checkpoint.path, `has ${heads} value heads for ${keyHeads} key heads`);
  const [keys, values] = [2 * keyHeads * keySize, heads * valueSize];

  // llama.cpp's converter tiles the value heads. Prism's leaves the output matrix grouped, so we group the rest again.
  const regroups = checkpoint.settings.flag('prism.hadamard.gdn_v_grouped', false);
  const sharing = checkpoint.kind === 'gguf' && !regroups ? 'tiled' : 'grouped';
  const take = (gguf: string, folder: string, headSize: number, ...shape: number[]): WeightSource => {
    const tensor = checkpoint.tensor(layer.name(gguf, `linear_attn.${folder}`), ...shape);
    return regroups && keyHeads < heads ? grouped(tensor, keyHeads, heads, headSize) : tensor;
  };
  const products = [
    { weight: take('attn_qkv.weight', 'in_proj_qkv.weight', valueSize, keys + values, hidden), output: 'mixed' },
    { weight: take('attn_gate.weight', 'in_proj_z.weight', valueSize, values, hidden), output: 'recalledGate' },
    { weight: take('ssm_alpha.weight', 'in_proj_a.weight', 1, heads, hidden), output: 'alpha' },
    { weight: take('ssm_beta.weight', 'in_proj_b.weight', 1, heads, hidden), output: 'beta' },
  ];
  const taps = take(
    'ssm_conv1d.weight',
    'conv1d.weight',
    valueSize,
    keys + values,
    ...checkpoint.pick([], [1]),
    tapCount,
  );
  const rate = { ...take('ssm_a', 'A_log', 1, heads), transform: checkpoint.pick(undefined, 'minusExp' as const) };
  const bias = take('ssm_dt.bias', 'dt_bias', 1, heads);
  const weight = layer.weight('ssm_norm', 'linear_attn.norm', valueSize);
  const rule = { alpha: 'alpha', beta: 'beta', rate, bias, keyHeads, keySize, sharing, epsilon: 1e-6 } as const;
  return [
    { op: 'matmul', input: 'normed', products },
    { op: 'convolve', input: 'mixed', taps, activation: 'silu', output: 'convolved' },
    { op: 'delta', input: 'convolved', ...rule, output: 'recalled' },
    { op: 'norm', kind: 'rms', input: 'recalled', output: 'recalled', weight, epsilon },
    { op: 'gate', input: 'recalled', gate: 'recalledGate', activation: 'silu', output: 'recalled' },
    layer.merge('ssm_out', 'linear_attn.out_proj', 'recalled', values),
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

function commonDivisor(a: number, b: number): number {
  return b === 0 ? a : commonDivisor(b, a % b);
}
