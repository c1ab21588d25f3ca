import { invalidArgument } from '@tokenstep/core/authoring';
import { isText } from '../files/settings';
import type { Architecture } from './blueprint';

/** The architectures that the program has added, by name. */
export const registered = new Map<string, Architecture>();

/**
 * Teaches every backend an architecture, for the models that this process loads from now on.
 *
 * @param name - A GGUF file's `general.architecture`, or the `model_type` of a config.json. It replaces any
 * architecture that has the name already.
 */
export function registerArchitecture(name: string, architecture: Architecture): void {
  if (!isText(name) || name === '') throw invalidArgument('name', "a name such as 'smollm3'", name);
  if (typeof architecture !== 'function') throw invalidArgument('architecture', 'a function', architecture);
  registered.set(name, architecture);
}
