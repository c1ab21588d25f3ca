import type { Activation, Product } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { someRows } from './views';

/** How a layer's feed-forward part departs from the usual. */
export interface FeedForwardOptions {
  /** What is applied to the gate, or without one to the expanded row. Default: `'silu'`. */
  readonly activation?: Activation;
  /** Whether one matrix has the gate's rows and then the others. */
  readonly fused?: boolean;
  /** Whether it has a gate. Default: true. */
  readonly gated?: boolean;
  /** Whether it is the expert that every row uses, with that one's tensors. */
  readonly shared?: boolean;
  /** How wide it expands a row. Default: as the settings say, or for a shared expert as its tensors do. */
  readonly width?: number;
  /** A buffer to read, which is as wide as `hidden`. Default: `normed`. */
  readonly input?: string;
  /** A buffer to write. Default: the result is added to `hidden`. */
  readonly output?: string;
}

const OWN = { gate: 'gate', up: 'up', gateUp: 'gateUp', down: 'down' } as const;
const SHARED = {
  gate: 'sharedExpertGate',
  up: 'sharedExpertUp',
  gateUp: 'sharedExpertGateUp',
  down: 'sharedExpertDown',
} as const;

/** A feed-forward part: `down(activation(gate x) * up x)`, or without a gate, `down(activation(up x))`. */
export function feedForward(layer: Layer, options: FeedForwardOptions = {}): Operations {
  const { activation = 'silu', shared, input = 'normed', output } = options;
  const { hidden } = layer.shape;
  const roles = shared ? SHARED : OWN;
  const ownWidth = options.width ?? (shared ? layer.weight(roles.down, hidden, undefined).columns : undefined);
  const width = ownWidth ?? layer.settings.count('feedForwardSize');
  // A buffer has the same width in every layer.
  const expanded = `expanded${ownWidth ?? ''}`;

  function expansion(): Product<WeightSource> {
    if (options.gated === false) return layer.linear(roles.up, width, hidden, expanded);
    if (options.fused) {
      const both = layer.weight(roles.gateUp, 2 * width, hidden);
      return { weight: someRows(both, width, width), output: expanded, gate: someRows(both, 0, width) };
    }
    const gate = layer.weight(roles.gate, width, hidden);
    return { ...layer.linear(roles.up, width, hidden, expanded), gate };
  }
  return [
    { op: 'matmul', input, products: [{ ...expansion(), activation }] },
    layer.merge(roles.down, expanded, width, output),
  ];
}
