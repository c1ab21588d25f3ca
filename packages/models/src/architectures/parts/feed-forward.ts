import type { Activation, Product } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { someRows } from './views';

/** How a layer's feed-forward part departs from the usual. */
export interface FeedForwardOptions {
  /** What is applied to the gate. Default: `'silu'`. */
  readonly activation?: Activation;
  /** Whether one matrix has the gate's rows and then the others. */
  readonly fused?: boolean;
  /** A buffer to write. Default: the result is added to `hidden`. */
  readonly output?: string;
}

/** A gated feed-forward part, on the buffer `normed`. */
export function feedForward(layer: Layer, { activation = 'silu', fused, output }: FeedForwardOptions = {}): Operations {
  const width = layer.checkpoint.count('feed_forward_length', 'intermediate_size');
  return [
    { op: 'matmul', input: 'normed', products: [{ ...expansion(layer, width, fused), activation }] },
    layer.merge('ffn_down', 'mlp.down_proj', 'expanded', width, output),
  ];
}

function expansion(layer: Layer, width: number, fused?: boolean): Product<WeightSource> {
  const { hidden } = layer.shape;
  if (fused) {
    const both = layer.weight('ffn_up', 'mlp.gate_up_proj', 2 * width, hidden);
    return { weight: someRows(both, width, width), output: 'expanded', gate: someRows(both, 0, width) };
  }
  const gate = layer.weight('ffn_gate', 'mlp.gate_proj', width, hidden);
  return { ...layer.linear('ffn_up', 'mlp.up_proj', width, hidden, 'expanded'), gate };
}
