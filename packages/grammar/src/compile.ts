import { TokenstepError, type Model } from '@tokenstep/core';
import { GrammarCache, type GrammarUsage } from './cache';
import type { Constraint } from './constraint';
import { defineSource, type GrammarSource } from './grammar-source';
import { defineReply, type ReplyGrammarOptions } from './reply/reply';
import { applySchema, type StandardSchema } from './schema/source';
import { runInSlices } from './work';

/** The type of the value that a source's text stands for. */
export type GrammarValue<Source extends GrammarSource> = Source extends { schema: StandardSchema<infer Output> }
  ? Output
  : Source extends { schema: unknown }
    ? unknown
    : Source extends { choices: readonly (infer Choice)[] }
      ? Choice
      : string;

/** A constraint whose text stands for a value. */
export interface Grammar<Value = unknown> extends Constraint {
  /**
   * The value of a text that was generated under this grammar. It rejects with `INVALID_OUTPUT` if the text was cut
   * short, or fails a Standard Schema's own checks.
   */
  parse(text: string): Promise<Value>;
}

/** Compiles a grammar for a model, or takes it from the model's cache. */
export async function compileGrammar<const Source extends GrammarSource>(
  model: Model,
  source: Source,
): Promise<Grammar<GrammarValue<Source>>> {
  const { constraint, read } = await GrammarCache.of(model).get(defineSource(source));
  const grammar = {
    ...constraint,
    async parse(text: string): Promise<unknown> {
      if (!(await runInSlices(read(text)))) {
        throw new TokenstepError(
          'INVALID_OUTPUT',
          "The text is not a whole one of this grammar: if it ended with 'length', allow more tokens.",
        );
      }
      return 'schema' in source ? applySchema(source.schema, JSON.parse(text)) : text;
    },
  };
  return grammar as Grammar<GrammarValue<Source>>;
}

/** Compiles the grammar of a chat reply, which `createReplyParser` then reads: thinking, and an answer or tool calls. */
export async function compileReplyGrammar(model: Model, options: ReplyGrammarOptions): Promise<Constraint> {
  return (await GrammarCache.of(model).get(defineReply(options))).constraint;
}

/** What the grammars of a model hold now. */
export function grammarUsage(model: Model): Promise<GrammarUsage> {
  return Promise.resolve(GrammarCache.of(model).usage);
}
