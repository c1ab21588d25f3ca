import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { isIndex } from '../../files/settings';
import type { Route } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { numbered, type TensorRole } from './names';
import { stack, unzip } from './views';

/**
 * A mixture of gated feed-forward experts, which reads the buffer `normed` and adds to `hidden`.
 *
 * @param over - As {@link Route.over}.
 */
export function experts(layer: Layer, over: Route['over']): Operations {
  const { checkpoint, settings, shape } = layer;
  refuseVariants(checkpoint);
  const slabs = settings.count(settings.get('experts') === undefined ? 'localExperts' : 'experts');
  const count = settings.count('chosenExperts');
  if (count > slabs) throw invalidModel(checkpoint.path, `chooses ${count} experts of ${slabs}`);

  const router = layer.weight('router', slabs, shape.hidden);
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

function refuseVariants({ settings, architecture }: Checkpoint): void {
  settings.allowOnly('decoder_sparse_step', 1);
  const hasDenseLayers = settings.list('mlp_only_layers', isIndex, []).length > 0;
  if (hasDenseLayers) settings.allowOnly('mlp_only_layers');
  settings.allowOnly(`${architecture}.expert_gating_func`, 1);
  settings.allowOnly(`${architecture}.expert_weights_scale`, 0, 1);
}

/**
 * The gate, up and down matrices, each with one slab for every expert. A file either has a tensor for each expert, or
 * stacks the experts. If it stacks them, it may also fuse the gate and up matrices.
 */
function expertMatrices(layer: Layer, slabs: number): WeightSource[] {
  const { checkpoint } = layer;
  const { hidden } = layer.shape;
  const width = layer.settings.count('expertSize');

  function matrix(stacked: TensorRole, single: TensorRole, rows: number, columns: number): WeightSource {
    if (checkpoint.kind === 'gguf' || layer.has(stacked)) return layer.tensor(stacked, slabs, rows, columns);
    const name = `${layer.name(single)}.weight`;
    return stack(
      Array.from({ length: slabs }, (_, expert) => checkpoint.tensor(numbered(name, expert), rows, columns)),
    );
  }

  const [gate, up] = layer.has('expertsGateUp')
    ? unzip(layer.tensor('expertsGateUp', slabs, 2 * width, hidden), width)
    : [matrix('expertsGate', 'oneExpertGate', width, hidden), matrix('expertsUp', 'oneExpertUp', width, hidden)];
  return [gate, up, matrix('expertsDown', 'oneExpertDown', hidden, width)];
}

/** An expert that every row uses, weighed by a score of its own. It reads the buffer `normed` and adds to `hidden`. */
export function sharedExpert(layer: Layer): Operations {
  const { hidden } = layer.shape;
  const width = layer.settings.count('sharedExpertSize');
  const gate = layer.weight('sharedExpertGate', width, hidden);
  const up = layer.weight('sharedExpertUp', width, hidden);
  // llama.cpp's converter writes the score's weight as a matrix of one row, and its quantiser as a vector.
  const isVector = layer.checkpoint.shapeOf(`${layer.name('sharedExpertScore')}.weight`).length === 1;
  const score = isVector ? layer.weight('sharedExpertScore', hidden) : layer.weight('sharedExpertScore', 1, hidden);
  return [
    { op: 'matmul', input: 'normed', products: [{ weight: score, output: 'sharedScore' }] },
    { op: 'matmul', input: 'normed', products: [{ weight: up, gate, activation: 'silu', output: 'expanded' }] },
    layer.merge('sharedExpertDown', 'expanded', width, 'update'),
    { op: 'gate', input: 'update', gate: 'sharedScore', activation: 'sigmoid', output: 'hidden', add: true },
  ];
}
