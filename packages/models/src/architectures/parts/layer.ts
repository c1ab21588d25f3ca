import type { Checkpoint, Tensor } from '../../files/checkpoint';
import type { Matmul, Norm, Product } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';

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

/** The tensors of one layer. Each is asked for by two names: the one in a GGUF file, and the one in safetensors. */
export class Layer {
  /** Makes the layer whose tensors' names begin with `prefix`. */
  constructor(
    /** The model's files. */
    readonly checkpoint: Checkpoint,
    /** The model's sizes. */
    readonly shape: Shape,
    /** Its place in the model, from 0. */
    readonly index: number,
    private readonly prefix = checkpoint.pick(`blk.${index}.`, `model.layers.${index}.`),
  ) {}

  /** The whole name of a tensor. */
  name(gguf: string, folder: string): string {
    return this.prefix + this.checkpoint.pick(gguf, folder);
  }

  /** Whether the layer has a tensor. */
  has(gguf: string, folder: string): boolean {
    return this.checkpoint.has(this.name(gguf, folder));
  }

  /** The `.weight` of a name, whose shape is checked. */
  weight(gguf: string, folder: string, ...shape: number[]): Tensor {
    return this.checkpoint.tensor(`${this.name(gguf, folder)}.weight`, ...shape);
  }

  /** The product with the `.weight` of a name, and its `.bias` if there is one. */
  linear(gguf: string, folder: string, rows: number, columns: number, output: string): Product<WeightSource> {
    const weight = this.weight(gguf, folder, rows, columns);
    return { weight, bias: this.checkpoint.optional(`${this.name(gguf, folder)}.bias`, rows), output };
  }

  /** The matrix that ends a part of the layer. It adds to `hidden`, unless it is given an output to write. */
  merge(gguf: string, folder: string, input: string, columns: number, output?: string): Matmul<WeightSource> {
    const product = this.linear(gguf, folder, this.shape.hidden, columns, output ?? 'hidden');
    return { op: 'matmul', input, products: [output === undefined ? { ...product, add: true } : product] };
  }

  /** An RMS norm with the `.weight` of a name. */
  norm(gguf: string, folder: string, options: NormOptions = {}): Norm<WeightSource> {
    const { hidden, epsilon, centredNorms } = this.shape;
    const { input = 'hidden', output = 'normed', size = hidden, add } = options;
    const stored = this.weight(gguf, folder, size);
    const weight: WeightSource = centredNorms ? { ...stored, transform: 'plusOne' } : stored;
    return { op: 'norm', kind: 'rms', input, output, weight, epsilon, add };
  }

  /** The usual layer: each of its two parts follows a norm. */
  preNorm(first: Operations, second: Operations): Operations {
    return [
      this.norm('attn_norm', 'input_layernorm'),
      ...first,
      this.norm('ffn_norm', 'post_attention_layernorm'),
      ...second,
    ];
  }
}
