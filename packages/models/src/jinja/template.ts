import { TokenstepError } from '@tokenstep/core';
import { cleanText } from '@tokenstep/core/authoring';
import { clipped } from '../errors';
import { LIMITS } from '../limits';
import { globalFunctions } from './globals';
import { Interpreter } from './interpreter';
import { Meter } from './meter';
import { parseTemplate } from './parser';
import type { Block } from './syntax';
import { fail, fromJson, type Value } from './values';

/**
 * A chat template, which renders as it does in Python's `transformers`. It is parsed when it is first used, so that a
 * model with a broken one still loads.
 */
export class ChatTemplate {
  private statements?: Block;

  constructor(private readonly source: string) {}

  /** @param variables - JSON values, by name. */
  render(variables: Readonly<Record<string, unknown>>, date: Date): string {
    try {
      this.statements ??= parse(this.source);
      const given = fromJson(variables) as Map<string, Value>;
      const meter = new Meter(given);
      const scope = { variables: new Map([...given, ...Object.entries(globalFunctions(meter, date))]) };
      return new Interpreter(meter).capture(this.statements, scope);
    } catch (error) {
      throw new TokenstepError(
        'CHAT_TEMPLATE',
        `The chat template failed (${clipped((error as Error).message)}): change the messages, or load with another chatTemplate.`,
        { cause: error },
      );
    }
  }
}

/** Jinja reads every kind of line ending as \n, and drops one at the very end. */
function parse(source: string): Block {
  if (source.length > LIMITS.templateLength) fail(`it is longer than ${LIMITS.templateLength} characters`);
  return parseTemplate(cleanText(source, 'it').replace(/\n$/, ''));
}
