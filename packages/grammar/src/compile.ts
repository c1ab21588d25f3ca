import { TokenstepError, type Model } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { createConstraint, type Constraint } from './constraint';
import { replyRule, schemaRule, type ReplyGrammarOptions } from './reply-rules';
import { gbnfRule } from './rules/gbnf';
import { regexLanguage } from './rules/regex';
import type { Rule } from './rules/rules';
import { Speller } from './rules/speller';
import { validate, type JsonSchema, type StandardSchema } from './schema/source';
import { Cursors } from './xgrammar/cursors';
import { Engine, type GrammarUsage } from './xgrammar/engine';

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
  const { engine, cursors } = await compile(model, (speller) => sourceRule(speller, source));
  // A generation's text leaves out special tokens, so they cannot help to spell it.
  const { isWhole, ...constraint } = createConstraint(model, engine, cursors, engine.markers);
  const grammar = {
    ...constraint,
    async parse(text: string): Promise<unknown> {
      if (!isWhole(text)) {
        throw new TokenstepError(
          'INVALID_OUTPUT',
          "The text is not a whole one of this grammar: if it ended with 'length', allow more tokens.",
        );
      }
      return 'schema' in source ? validate(source.schema, JSON.parse(text)) : text;
    },
  };
  return grammar as Grammar<GrammarValue<Source>>;
}

/** Compiles the grammar of a chat reply, which `createReplyParser` then reads: thinking, and an answer or tool calls. */
export async function compileReplyGrammar(model: Model, options: ReplyGrammarOptions): Promise<Constraint> {
  const { engine, cursors } = await compile(model, (speller) => replyRule(speller, options));
  return createConstraint(model, engine, cursors, []);
}

/** What the grammars of a model hold now. */
export async function grammarUsage(model: Model): Promise<GrammarUsage> {
  return (await Engine.of(model)).usage;
}

async function compile(model: Model, root: (speller: Speller) => Rule): Promise<{ engine: Engine; cursors: Cursors }> {
  const ebnf = translate(root);
  const engine = await Engine.of(model);
  return { engine, cursors: new Cursors(engine, engine.compile(ebnf)) };
}

function translate(root: (speller: Speller) => Rule): string {
  const speller = new Speller();
  try {
    return speller.rules.print(root(speller));
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new TokenstepError('INVALID_GRAMMAR', 'The grammar is too long or too deep to read: make it simpler.', {
      cause,
    });
  }
}

function sourceRule(speller: Speller, source: GrammarSource): Rule {
  const entries = Object.entries(Object(source) as object) as [string, unknown][];
  const [kind, value] = entries.length === 1 ? entries[0] : [];
  if (kind === 'schema') return schemaRule(speller, value);
  if (kind === 'choices') {
    if (!Array.isArray(value) || !value.every((choice) => typeof choice === 'string'))
      throw invalidArgument(kind, 'an array of strings', value);
    return speller.rules.choice(...value.map((choice) => [choice]));
  }
  if (kind !== 'regex' && kind !== 'gbnf')
    throw new TokenstepError('INVALID_ARGUMENT', 'Give exactly one of schema, regex, choices and gbnf.');
  if (typeof value !== 'string') throw invalidArgument(kind, 'a string', value);
  return kind === 'gbnf' ? gbnfRule(speller, value) : speller.spell(regexLanguage(speller.languages, value));
}
