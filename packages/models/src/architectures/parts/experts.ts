import type { Checkpoint } from '../../files/checkpoint';
import { isIndex } from '../../files/settings';
import type { Activation, Route } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { numbered, type TensorRole } from './names';
import { expertCount, router } from './router';
import { stack, unzip } from './views';

/** How a layer's experts depart from the usual. */
export interface ExpertOptions {
  /** What is applied to the gate, or without one to the expanded row. Default: `'silu'`. */
  readonly activation?: Activation;
  /** Whether they have a gate. Default: true. */
  readonly gated?: boolean;
  /** A vector by which each expert's result is multiplied. */
  readonly scales?: WeightSource;
  /** A buffer to read, and its width, which is that of the result too. Default: `normed`. */
  readonly input?: { readonly buffer: string; readonly width: number };
  /** A buffer to write. Default: the result is added to `hidden`. */
  readonly output?: string;
}

/**
 * A mixture of gated feed-forward experts with a softmax router, which reads the buffer `normed` and adds to `hidden`.
 *
 * @param over - As {@link Route.over}.
 */
export function experts(layer: Layer, over: Route['over'], options?: ExpertOptions): Operations {
  refuseVariants(layer.checkpoint);
  return [...router(layer, { over }), ...chosenExperts(layer, options)];
}

/** Runs the experts that a {@link router} has chosen, and mixes their results by their shares. */
export function chosenExperts(layer: Layer, options: ExpertOptions = {}): Operations {
  const { activation = 'silu', scales, input = { buffer: 'normed', width: layer.shape.hidden }, output } = options;
  const slabs = expertCount(layer);
  const { gate, up, down } = expertMatrices(layer, slabs, input.width, options.gated ?? true);
  const chosen = { op: 'matmul', slabs, choices: 'choices' } as const;
  return [
    { ...chosen, input: input.buffer, products: [{ weight: up, gate, activation, output: 'expertsExpanded' }] },
    { ...chosen, input: 'expertsExpanded', products: [{ weight: down, scales, output: 'expertsOutput' }] },
    { op: 'mix', input: 'expertsOutput', weights: 'shares', output: output ?? 'hidden', add: output === undefined },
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
function expertMatrices(
  layer: Layer,
  slabs: number,
  inputs: number,
  isGated: boolean,
): { gate?: WeightSource; up: WeightSource; down: WeightSource } {
  const { checkpoint } = layer;
  const width = layer.settings.count('expertSize');

  function matrix(stacked: TensorRole, single: TensorRole, rows: number, columns: number): WeightSource {
    if (checkpoint.kind === 'gguf' || layer.has(stacked)) return layer.tensor(stacked, slabs, rows, columns);
    const name = `${layer.name(single)}.weight`;
    return stack(
      Array.from({ length: slabs }, (_, expert) => checkpoint.tensor(numbered(name, expert), rows, columns)),
    );
  }

  const down = matrix('expertsDown', 'oneExpertDown', inputs, width);
  if (layer.has('expertsGateUp')) {
    const [gate, up] = unzip(layer.tensor('expertsGateUp', slabs, 2 * width, inputs), width);
    return { gate, up, down };
  }
  const gate = isGated ? matrix('expertsGate', 'oneExpertGate', width, inputs) : undefined;
  return { gate, up: matrix('expertsUp', 'oneExpertUp', width, inputs), down };
}

/** An expert that every row uses, weighed by a score of its own. It reads the buffer `normed` and adds to `total`. */
export function sharedExpert(layer: Layer, total = 'hidden'): Operations {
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
    { op: 'gate', input: 'update', gate: 'sharedScore', activation: 'sigmoid', output: total, add: true },
  ];
}
