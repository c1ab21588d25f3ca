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

/** A gated feed-forward part, on the buffer `normed`: `down(activation(gate x) * up x)`. */
export function feedForward(layer: Layer, { activation = 'silu', fused, output }: FeedForwardOptions = {}): Operations {
  const width = layer.settings.count('feedForwardSize');
  return [
    { op: 'matmul', input: 'normed', products: [{ ...expansion(layer, width, fused), activation }] },
    layer.merge('down', 'expanded', width, output),
  ];
}

function expansion(layer: Layer, width: number, fused?: boolean): Product<WeightSource> {
  const { hidden } = layer.shape;
  if (fused) {
    const both = layer.weight('gateUp', 2 * width, hidden);
    return { weight: someRows(both, width, width), output: 'expanded', gate: someRows(both, 0, width) };
  }
  const gate = layer.weight('gate', width, hidden);
  return { ...layer.linear('up', width, hidden, 'expanded'), gate };
}
