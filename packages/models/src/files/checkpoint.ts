import { invalidModel, unsupportedModel } from '../errors';
import type { Settings } from './settings';
import { formatOf, type StoredTensor, type WeightFormat } from './tensor';

/** Where the numbers of a matrix or a vector lie in a file. */
export interface Tensor {
  /** Its name in the file. */
  readonly name: string;
  /** The file. */
  readonly path: string;
  /** The byte at which it starts. */
  readonly offset: number;
  /** How it is stored. */
  readonly format: WeightFormat;
  /** One for each output; 1 for a vector. */
  readonly rows: number;
  /** One for each input. */
  readonly columns: number;
  /** Set for a matrix that is stored column by column: the elements from one column to the next. */
  readonly columnStride?: number;
}

/** A model's settings and tensors, from either kind of file. It notes which tensors an architecture has taken. */
export class Checkpoint {
  private readonly tensors = new Map<string, StoredTensor>();
  private readonly unused: Set<string>;

  /** @hidden */
  constructor(
    /** Whether it is a GGUF file or a Hugging Face folder. */
    readonly kind: 'gguf' | 'folder',
    /** The file or the folder. */
    readonly path: string,
    /** GGUF's metadata, or config.json. */
    readonly settings: Settings,
    tensors: readonly StoredTensor[],
    /** Whether it is a decoder that was saved without its output matrix. @hidden */
    readonly isBare = false,
  ) {
    for (const tensor of tensors) {
      if (this.tensors.has(tensor.name)) throw invalidModel(path, `has two tensors named ${tensor.name}`);
      this.tensors.set(tensor.name, tensor);
    }
    this.unused = new Set(this.tensors.keys());
  }

  /** The name that the settings give the architecture. */
  get architecture(): string {
    return this.settings.text(this.pick('general.architecture', 'model_type'));
  }

  /** The first for a GGUF file, and the second for a Hugging Face folder. */
  pick<T>(gguf: T, folder: T): T {
    return this.kind === 'gguf' ? gguf : folder;
  }

  /** The name of a setting. GGUF puts the architecture in front. */
  key(gguf: string, folder: string): string {
    return this.pick(`${this.architecture}.${gguf}`, folder);
  }

  /** A setting that is a whole number above zero, by its two names. */
  count(gguf: string, folder: string, fallback?: number): number {
    return this.settings.count(this.key(gguf, folder), fallback);
  }

  /** Whether there is a tensor of that name. */
  has(name: string): boolean {
    return this.tensors.has(name);
  }

  /** The lengths of a tensor's axes, outermost first. */
  shapeOf(name: string): readonly number[] {
    return this.stored(name).shape;
  }

  /** Takes a tensor, and checks the lengths that are given. Its last axis is its columns, and the others are its rows. */
  tensor(name: string, ...expected: (number | undefined)[]): Tensor {
    const stored = this.stored(name);
    const { path, offset, shape } = stored;
    if (
      shape.length !== expected.length ||
      shape.some((length, axis) => length === 0 || length !== (expected[axis] ?? length))
    ) {
      const wanted = expected.map((length) => length ?? 'n').join(', ');
      throw invalidModel(path, `gives ${name} the shape [${shape.join(', ')}] where its settings call for [${wanted}]`);
    }
    this.unused.delete(name);
    const rows = shape.slice(0, -1).reduce((product, length) => product * length, 1);
    return { name, path, offset, format: formatOf(stored), rows, columns: shape.at(-1) ?? 1 };
  }

  /** Takes a tensor if it is there. */
  optional(name: string, ...expected: number[]): Tensor | undefined {
    return this.has(name) ? this.tensor(name, ...expected) : undefined;
  }

  /** Marks tensors that have no part in the result, such as cached masks. */
  ignore(names: RegExp): void {
    for (const name of this.unused) if (names.test(name)) this.unused.delete(name);
  }

  /** Refuses a tensor that nothing took, since it belongs to some variant that we would run wrongly. @hidden */
  checkAllUsed(): void {
    for (const name of this.unused) {
      throw unsupportedModel(this.path, `the tensor ${name}`, `use a plain ${this.architecture} model`);
    }
  }

  /** A tensor as its file's header has it. This does not take it. @hidden */
  stored(name: string): StoredTensor {
    const stored = this.tensors.get(name);
    if (!stored) throw invalidModel(this.path, `has no tensor ${name}`);
    return stored;
  }
}
