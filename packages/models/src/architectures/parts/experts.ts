import { invalidModel } from '../../errors';
import { isIndex } from '../../files/settings';
import type { Route } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { stack, unzip } from './views';

/**
 * A mixture of gated feed-forward experts, which reads the buffer `normed` and adds to `hidden`.
 *
 * @param over - As {@link Route.over}.
 */
export function experts(layer: Layer, over: Route['over']): Operations {
  const { checkpoint, shape } = layer;
  const { settings, architecture } = checkpoint;
  settings.allowOnly('decoder_sparse_step', 1);
  if (settings.list('mlp_only_layers', isIndex, []).length > 0) settings.allowOnly('mlp_only_layers');
  settings.allowOnly(`${architecture}.expert_gating_func`, 1);
  settings.allowOnly(`${architecture}.expert_weights_scale`, 0, 1);

  const slabs = checkpoint.count('expert_count', settings.has('num_experts') ? 'num_experts' : 'num_local_experts');
  const count = checkpoint.count('expert_used_count', 'num_experts_per_tok');
  if (count > slabs) throw invalidModel(checkpoint.path, `chooses ${count} experts of ${slabs}`);
  const router = layer.weight('ffn_gate_inp', 'mlp.gate', slabs, shape.hidden);
  const [gate, up, down] = expertMatrices(layer, slabs);
  const chosen = { op: 'matmul', slabs, choices: 'choices' } as const;
  return [
    { op: 'matmul', input: 'normed', products: [{ weight: router, output: 'scores' }] },
    { op: 'route', input: 'scores', count, over, choices: 'choices', output: 'shares' },
    { ...chosen, input: 'normed', products: [{ weight: up, gate, activation: 'silu', output: 'expertsExpanded' }] },
    { ...chosen, input: 'expertsExpanded', products: [{ weight: down, output: 'expertsOutput' }] },
    { op: 'mix', input: 'expertsOutput', weights: 'shares', output: 'hidden', add: true },
  ];
}

/** Gate, up and down. Files have a tensor for each expert, or stack the experts, and may then fuse the first two. */
function expertMatrices(layer: Layer, slabs: number): WeightSource[] {
  const { checkpoint, shape } = layer;
  const width = checkpoint.count('expert_feed_forward_length', 'moe_intermediate_size');
  function all(part: string, rows: number, columns: number): WeightSource {
    const stacked = layer.name(`ffn_${part}_exps.weight`, `mlp.experts.${part}_proj`);
    if (checkpoint.kind === 'gguf' || checkpoint.has(stacked)) return checkpoint.tensor(stacked, slabs, rows, columns);
    return stack(
      Array.from({ length: slabs }, (_, index) => layer.weight('', `mlp.experts.${index}.${part}_proj`, rows, columns)),
    );
  }
  const expansions = layer.has('ffn_gate_up_exps.weight', 'mlp.experts.gate_up_proj')
    ? unzip(all('gate_up', 2 * width, shape.hidden), width)
    : [all('gate', width, shape.hidden), all('up', width, shape.hidden)];
  return [...expansions, all('down', shape.hidden, width)];
}

/** An expert that every row uses, weighed by a gate of its own. */
export function sharedExpert(layer: Layer): Operations {
  const { checkpoint } = layer;
  const { hidden } = layer.shape;
  const width = checkpoint.count('expert_shared_feed_forward_length', 'shared_expert_intermediate_size');
  const [gate, up] = ['gate', 'up'].map((part) =>
    layer.weight(`ffn_${part}_shexp`, `mlp.shared_expert.${part}_proj`, width, hidden),
  );
  // llama.cpp's converter writes it as a matrix of one row, and its quantiser as a vector.
  const name = layer.name('ffn_gate_inp_shexp.weight', 'mlp.shared_expert_gate.weight');
  const score =
    checkpoint.shapeOf(name).length === 1 ? checkpoint.tensor(name, hidden) : checkpoint.tensor(name, 1, hidden);
  return [
    { op: 'matmul', input: 'normed', products: [{ weight: score, output: 'sharedScore' }] },
    { op: 'matmul', input: 'normed', products: [{ weight: up, gate, activation: 'silu', output: 'expanded' }] },
    layer.merge('ffn_down_shexp', 'mlp.shared_expert.down_proj', 'expanded', width, 'update'),
    { op: 'gate', input: 'update', gate: 'sharedScore', activation: 'sigmoid', output: 'hidden', add: true },
  ];
}
