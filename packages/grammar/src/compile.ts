import { TokenstepError, type Model } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { GrammarCache, type Definition, type GrammarUsage } from './cache';
import type { Constraint } from './constraint';
import { gbnfLanguage } from './gbnf/gbnf';
import { oneOfTexts } from './language/dictionary';
import { regexLanguage } from './language/regex';
import { checkLength, LIMITS } from './limits';
import { defineReply, type ReplyGrammarOptions } from './reply/reply';
import { applySchema, schemaLanguage, schemaText, type JsonSchema, type StandardSchema } from './schema/source';
import { inOneStep, runInSlices } from './work';

/** What the whole generated text must be: JSON for a schema, a match of a regular expression, a choice, or GBNF's `root`. */
export type GrammarSource =
  | { readonly schema: JsonSchema | StandardSchema }
  | { readonly regex: string }
  | { readonly choices: readonly string[] }
  | { readonly gbnf: string };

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

function defineSource(source: GrammarSource): Definition {
  const entries = Object.entries(Object(source) as object) as [string, unknown][];
  const [kind, value] = entries.length === 1 ? entries[0] : [];
  const define = (text: string, build: Definition['build']): Definition => ({
    key: `${kind ?? ''} ${text}`,
    build,
  });

  if (kind === 'schema') {
    const text = schemaText(value);
    return define(text, (languages) => schemaLanguage(languages, text));
  }
  if (kind === 'choices') {
    if (!Array.isArray(value) || !value.every((choice) => typeof choice === 'string'))
      throw invalidArgument(kind, 'an array of strings', value);
    const text = JSON.stringify(value);
    checkLength(text, LIMITS.jsonLength);
    return define(text, (languages) => inOneStep(() => oneOfTexts(languages, value)));
  }
  if (kind !== 'regex' && kind !== 'gbnf')
    throw new TokenstepError('INVALID_ARGUMENT', 'Give exactly one of schema, regex, choices and gbnf.');
  if (typeof value !== 'string') throw invalidArgument(kind, 'a string', value);
  if (kind === 'gbnf') return define(value, (languages) => gbnfLanguage(languages, value));
  return define(value, (languages) => inOneStep(() => regexLanguage(languages, value)));
}
