import { invalidArgument } from '@tokenstep/core/authoring';
import type { Checkpoint, Tensor } from '../../files/checkpoint';
import { elementCount } from '../../files/tensor';
import type { Product } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import { numbered, type NameTable } from './names';

/**
 * Arguments that begin by saying which tensor is meant: by its role, or, for a tensor that no table lists, by its name
 * in a GGUF file and its name in a folder.
 */
export type Named<Role extends string, Rest extends unknown[] = []> =
  [role: Role, ...rest: Rest] | [gguf: string, folder: string, ...rest: Rest];

/** Takes a checkpoint's tensors by their roles, and checks their shapes. An undefined length allows any. */
export class TensorsByRole<Role extends string> {
  /** Finds the tensors under the names of `table`, each with `prefix` in front. */
  constructor(
    /** The model's files. */
    readonly checkpoint: Checkpoint,
    private readonly table: NameTable<Role>,
    private readonly prefix = '',
  ) {}

  /** The tensors whose names begin with the name of a role, such as those of one layer. `index` replaces its `{n}`. */
  within(role: Role, index: number): TensorsByRole<Role> {
    return new TensorsByRole(this.checkpoint, this.table, numbered(this.name(role), index));
  }

  /** The tensors under a prefix that only some files have, if the tensor of `role` is there. Otherwise these. */
  unwrap(prefix: string, role: Role): TensorsByRole<Role> {
    const wrapped = new TensorsByRole(this.checkpoint, this.table, this.prefix + prefix);
    return wrapped.has(role) ? wrapped : this;
  }

  /** The name in this kind of file, with its prefix. */
  name(...which: Named<Role>): string {
    const [gguf, folder] = this.withNames(which);
    return this.prefix + this.checkpoint.pick(gguf, folder);
  }

  /** Whether there is a tensor of that name, or a `.weight` of it. */
  has(...which: Named<Role>): boolean {
    const name = this.name(...which);
    return this.checkpoint.has(name) || this.checkpoint.has(`${name}.weight`);
  }

  /** The tensor of exactly that name. */
  tensor(...args: Named<Role, (number | undefined)[]>): Tensor {
    const [gguf, folder, ...shape] = this.withNames(args);
    return this.checkpoint.tensor(this.name(gguf, folder), ...shape);
  }

  /** The `.weight` of a name. */
  weight(...args: Named<Role, (number | undefined)[]>): Tensor {
    const [gguf, folder, ...shape] = this.withNames(args);
    return this.checkpoint.tensor(`${this.name(gguf, folder)}.weight`, ...shape);
  }

  /** The tensor of exactly that name, as a vector of `size` elements. Converters give such a tensor various shapes. */
  vector(role: Role, size: number): Tensor {
    const shape = this.checkpoint.shapeOf(this.name(role));
    const expected = elementCount(shape) === size ? shape : [size];
    return { ...this.checkpoint.tensor(this.name(role), ...expected), rows: 1, columns: size };
  }

  /** The first length of the `.weight` of a role, for a size that the settings do not give, or not in one way. */
  rowsOf(role: Role): number {
    return this.checkpoint.shapeOf(`${this.name(role)}.weight`).at(0) ?? 1;
  }

  /** The `.bias` of a name. */
  bias(...args: Named<Role, [size: number]>): Tensor {
    const [gguf, folder, size] = this.withNames(args);
    return this.checkpoint.tensor(`${this.name(gguf, folder)}.bias`, size);
  }

  /** The product with the `.weight` of a name, and with its `.bias` if there is one. */
  linear(...args: Named<Role, [rows: number, columns: number, output: string]>): Product<WeightSource> {
    const [gguf, folder, rows, columns, output] = this.withNames(args);
    const weight = this.weight(gguf, folder, rows, columns);
    const bias = this.checkpoint.optional(`${this.name(gguf, folder)}.bias`, rows);
    return { weight, bias, output };
  }

  /** Marks the tensors of a role as having no part in the result. Without a role, it marks all that have the prefix. */
  ignore(role?: Role): void {
    const start = role === undefined ? this.prefix : `${this.name(role)}.`;
    const escaped = start.replace(/\W/g, '\\$&');
    this.checkpoint.ignore(new RegExp(`^${escaped}`));
  }

  /**
   * The same arguments, with two names in place of a role.
   *
   * @hidden
   */
  protected withNames<Rest extends unknown[]>(
    args: Named<Role, Rest>,
    isRole = typeof args[1] !== 'string',
  ): [gguf: string, folder: string, ...rest: Rest] {
    if (!isRole) return args as [string, string, ...Rest];
    const [role, ...rest] = args as [Role, ...Rest];
    if (!Object.hasOwn(this.table, role)) throw invalidArgument('role', 'one that the table of tensors lists', role);
    const { gguf, folder } = this.table[role];
    return [gguf, folder, ...rest];
  }
}
