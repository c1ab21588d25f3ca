import type { Checkpoint } from '../../files/checkpoint';
import type { Matmul, Norm, Scale } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { NameTable, SettingRole, TensorRole } from './names';
import type { SettingsByRole } from './settings-by-role';
import { TensorsByRole, type Named } from './tensors-by-role';

/** What the layers of a transformer have in common. */
export interface Shape {
  /** How many layers there are. */
  readonly layers: number;
  /** The width of the buffer `hidden`. */
  readonly hidden: number;
  /** How many query heads there are. */
  readonly heads: number;
  /** How many key heads, and value heads, there are. */
  readonly keyHeads: number;
  /** The width of a head. */
  readonly headSize: number;
  /** What a norm adds to the mean square. */
  readonly epsilon: number;
  /** The longest sequence that the settings allow. */
  readonly contextLength: number;
  /** Whether a norm multiplies by one more than its stored weight. */
  readonly centredNorms: boolean;
}

/** Where a norm reads and writes. Default: the whole of `hidden`, into `normed`. */
export interface NormOptions extends Partial<Pick<Norm, 'input' | 'output' | 'add'>> {
  /** The length of its weight. */
  readonly size?: number;
}

/** One layer of a `Transformer`: its tensors, and the norms and products that are made of them. */
export class Layer<OwnRole extends string = never> extends TensorsByRole<TensorRole | OwnRole> {
  /** @hidden */
  constructor(
    checkpoint: Checkpoint,
    table: NameTable<TensorRole | OwnRole>,
    prefix: string,
    /** The model's settings, by role. */
    readonly settings: SettingsByRole<SettingRole>,
    /** The model's sizes. */
    readonly shape: Shape,
    /** Its place in the model, from 0. */
    readonly index: number,
  ) {
    super(checkpoint, table, prefix);
  }

  /** The matrix that ends a part of the layer. It adds to `hidden`, unless it is given an output to write. */
  merge(...args: Named<TensorRole | OwnRole, [input: string, columns: number, output?: string]>): Matmul<WeightSource> {
    // The input is a string too, so here it is the third argument that tells a role from two names.
    const isRole = typeof args[2] !== 'string';
    const [gguf, folder, input, columns, output] = this.withNames(args, isRole);
    const product = this.linear(gguf, folder, this.shape.hidden, columns, output ?? 'hidden');
    return { op: 'matmul', input, products: [output === undefined ? { ...product, add: true } : product] };
  }

  /** An RMS norm with the `.weight` of a name. */
  norm(...args: Named<TensorRole | OwnRole, [options?: NormOptions]>): Norm<WeightSource> {
    const [gguf, folder, options = {}] = this.withNames(args);
    const { hidden, epsilon, centredNorms } = this.shape;
    const { input = 'hidden', output = 'normed', size = hidden, add } = options;
    const stored = this.weight(gguf, folder, size);
    const weight: WeightSource = centredNorms ? { ...stored, transform: 'plusOne' } : stored;
    return { op: 'norm', kind: 'rms', input, output, weight, epsilon, add };
  }

  /** Multiplies `hidden` in place. */
  scale(by: Pick<Scale<WeightSource>, 'factor' | 'weight'>): Scale<WeightSource> {
    return { op: 'scale', input: 'hidden', output: 'hidden', ...by };
  }

  /** The usual layer: each of its two parts follows a norm. */
  preNorm(first: Operations, second: Operations): Operations {
    return [this.norm('attentionNorm'), ...first, this.norm('feedForwardNorm'), ...second];
  }
}
