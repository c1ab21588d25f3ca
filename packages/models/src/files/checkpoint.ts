import { invalidModel } from '../errors';
import { LOCAL_FILES, type Files } from './read';
import type { Settings } from './settings';
import { isStoredFormat, KNOWN_TYPES, type BlockScales, type StoredFormat, type StoredTensor } from './tensor';

/** Where the numbers of a matrix or a vector lie in a file. */
export interface Tensor {
  /** Its name in the file. */
  readonly name: string;
  /** The file. */
  readonly path: string;
  /** The byte at which it starts. */
  readonly offset: number;
  /** How it is stored. */
  readonly format: StoredFormat;
  /** One for each output; 1 for a vector. */
  readonly rows: number;
  /** One for each input. */
  readonly columns: number;
  /** Set for a matrix that is stored column by column: the elements from one column to the next. */
  readonly columnStride?: number;
  /** Set for a matrix whose scales are a tensor of their own. */
  readonly scales?: BlockScales;
}

/** A model's settings and tensors, from either kind of file. It notes which tensors an architecture has taken. */
export class Checkpoint {
  private readonly tensors = new Map<string, StoredTensor>();
  private readonly unused: Set<string>;
  private readonly refusedTypes = new Set<string>();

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
    /** Where its tensors are read from. @hidden */
    readonly files: Files = LOCAL_FILES,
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

  /** A setting that is a whole number from zero, by its two names. */
  index(gguf: string, folder: string, fallback: number): number {
    const key = this.key(gguf, folder);
    return (this.settings.get(key) ?? fallback) === 0 ? 0 : this.settings.count(key, fallback);
  }

  /** Whether there is a tensor of that name. */
  has(name: string): boolean {
    return this.tensors.has(name);
  }

  /** The lengths of a tensor's axes, outermost first. */
  shapeOf(name: string): readonly number[] {
    return this.stored(name).shape;
  }

  /** How a tensor is stored, such as `bf16` or `q4_k`. */
  typeOf(name: string): string {
    return this.stored(name).type;
  }

  /** Takes a tensor, and checks the lengths that are given. Its last axis is its columns, and the others are its rows. */
  tensor(name: string, ...expected: (number | undefined)[]): Tensor {
    const stored = this.stored(name);
    const { path, offset, shape, scales } = stored;
    if (
      shape.length !== expected.length ||
      shape.some((length, axis) => length === 0 || length !== (expected[axis] ?? length))
    ) {
      const wanted = expected.map((length) => length ?? 'n').join(', ');
      throw invalidModel(path, `gives ${name} the shape [${shape.join(', ')}] where its settings call for [${wanted}]`);
    }
    this.unused.delete(name);
    const rows = shape.slice(0, -1).reduce((product, length) => product * length, 1);
    return {
      name,
      path,
      offset,
      format: this.formatOf(stored),
      rows,
      columns: shape.at(-1) ?? 1,
      ...(scales && { scales }),
    };
  }

  /** Takes a tensor if it is there. */
  optional(name: string, ...expected: number[]): Tensor | undefined {
    return this.has(name) ? this.tensor(name, ...expected) : undefined;
  }

  /** Marks tensors that have no part in the result, such as cached masks. */
  ignore(names: RegExp): void {
    for (const name of this.unused) if (names.test(name)) this.unused.delete(name);
  }

  /** The tensors that nothing has taken or ignored so far. @hidden */
  unusedNames(): string[] {
    return [...this.unused];
  }

  /** Refuses the tensors that nothing took, since they belong to some variant that we would run wrongly. @hidden */
  checkAllUsed(): void {
    const byKind = new Map(
      this.unusedNames()
        .reverse()
        .map((name) => [name.replace(/\d+/g, ''), name]),
    );
    for (const name of [...byKind.values()].sort()) this.refuseTensor(name);
  }

  /** @hidden */
  refuseTensor(name: string): void {
    this.settings.refuse(`the tensor ${name}`, `use a plain ${this.architecture} model`);
  }

  /** Refuses each type without kernels among the weights that are left, for a model that could not be read. @hidden */
  checkUnusedTypes(): void {
    for (const name of this.unused) if (name.endsWith('weight')) this.formatOf(this.stored(name));
  }

  /** A tensor as its file's header has it. This does not take it. @hidden */
  stored(name: string): StoredTensor {
    const stored = this.tensors.get(name);
    if (!stored) throw invalidModel(this.path, `has no tensor ${name}`);
    return stored;
  }

  /** A type that is refused stands as floats, so that the rest of the model can still be checked. */
  private formatOf({ type, name }: StoredTensor): StoredFormat {
    if (isStoredFormat(type)) return type;
    if (!this.refusedTypes.has(type)) this.settings.refuse(`the type ${type.toUpperCase()} for ${name}`, KNOWN_TYPES);
    this.refusedTypes.add(type);
    return 'f32';
  }
}
