import { createContext, Script, type Context } from 'node:vm';
import { unsupportedModel } from '../errors';
import { LIMITS } from '../limits';

let context: Context | undefined;

/**
 * Matches a text with a file's own regular expressions, which may backtrack without end. Their work cannot be counted, and only
 * `vm`'s timeout interrupts one.
 */
export function withDeadline<T>(path: string, text: string, encode: () => T): T {
  const { base, perCharacter } = LIMITS.patternMs;
  const timeout = Math.ceil(base + perCharacter * text.length);
  context ??= createContext();
  context.encode = encode;
  try {
    return new Script('encode()').runInContext(context, { timeout }) as T;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    const feature = `a pattern that takes more than ${timeout} ms on ${text.length} characters`;
    throw unsupportedModel(path, feature, 'use a GGUF file of the model');
  } finally {
    context.encode = undefined;
  }
}
