import { invalidArgument } from '@tokenstep/core/authoring';
import type { Checkpoint } from '../../files/checkpoint';
import type { NameTable } from './names';

/** Reads a checkpoint's settings by their roles, with their types checked. */
export class SettingsByRole<Role extends string> {
  /** Finds the settings under the names of `table`. */
  constructor(
    private readonly checkpoint: Checkpoint,
    private readonly table: NameTable<Role>,
  ) {}

  /** The setting's key in this kind of file, for the methods of `checkpoint.settings`. */
  key(role: Role): string {
    if (!Object.hasOwn(this.table, role)) throw invalidArgument('role', 'one that the table of settings lists', role);
    const { gguf, folder } = this.table[role];
    return this.checkpoint.key(gguf, folder);
  }

  /** A value of any type, or undefined. */
  get(role: Role): unknown {
    return this.checkpoint.settings.get(this.key(role));
  }

  /** A whole number above zero. */
  count(role: Role, fallback?: number): number {
    return this.checkpoint.settings.count(this.key(role), fallback);
  }

  /** A finite number above zero. */
  positive(role: Role, fallback?: number): number {
    return this.checkpoint.settings.positive(this.key(role), fallback);
  }

  /** Refuses the setting, unless it is absent or has one of these values. */
  allowOnly(role: Role, ...allowed: readonly (string | number | boolean)[]): void {
    this.checkpoint.settings.allowOnly(this.key(role), ...allowed);
  }
}
