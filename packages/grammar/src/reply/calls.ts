import { TokenstepError, type ToolSyntax } from '@tokenstep/core';
import { around, fillPattern } from '@tokenstep/core/authoring';
import { dictionary, type Entry } from '../language/dictionary';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { SchemaDocument } from '../schema/document';
import { compileDocument } from '../schema/json';
import { Spelling } from '../schema/notation';
import { propertiesLanguage } from '../schema/objects';
import { fixedSchema } from '../schema/schema';
import type { Work } from '../work';
import { lineBreaks, patternLanguage } from './patterns';
import { taggedArguments } from './tagged-arguments';

/** A tool, with its schema as JSON text. */
export interface Callable {
  readonly name: string;
  readonly parameters: string;
  readonly isStrict: boolean;
}

type Syntax = Required<ToolSyntax>;

const AN_OBJECT = fixedSchema({ types: ['object'] });

/** One call of any of the tools, or several, with the text around them. */
export function* callsLanguage(
  languages: Languages,
  syntax: Syntax,
  tools: readonly Callable[],
  mayCallAgain: boolean,
): Work<Language> {
  const [beforeName, afterName] = around(syntax.call, 'name');
  const [beforeArguments, afterArguments] = around(afterName, 'arguments');
  const entries: Entry[] = [];
  for (const tool of tools) {
    const { name } = tool;
    const body = yield* toolArguments(languages, tool, syntax);
    const pattern = (text: string): Language => patternLanguage(languages, fillPattern(text, { name }));
    if (body !== languages.none)
      entries.push({
        text: name,
        rest: () => languages.sequence([pattern(beforeArguments), body, pattern(afterArguments)]),
      });
  }
  const call = languages.then(patternLanguage(languages, beforeName), dictionary(languages, entries));

  // Templates of one family differ in the line breaks between calls.
  const isBlank = syntax.separator.trim() === '';
  const separator = isBlank ? lineBreaks(languages) : languages.text(syntax.separator);
  const later = languages.repeat(languages.then(separator, call), 0, mayCallAgain && syntax.parallel ? Infinity : 0);
  return languages.sequence([languages.text(syntax.start), call, later, languages.text(syntax.end)]);
}

function* toolArguments(languages: Languages, tool: Callable, syntax: Syntax): Work<Language> {
  if (tool.isStrict) return yield* argumentsLanguage(languages, tool, syntax);
  try {
    const language = yield* argumentsLanguage(languages, tool, syntax);
    if (language !== languages.none) return language;
  } catch (error) {
    if (!(error instanceof TokenstepError || error instanceof RangeError)) throw error;
  }
  // The schema is malformed, too large or contradictory, and the tool can still be called. The yield renews the budget.
  yield;
  return yield* argumentsLanguage(languages, { ...tool, parameters: 'true' }, syntax);
}

function* argumentsLanguage(languages: Languages, tool: Callable, syntax: Syntax): Work<Language> {
  const parameters: unknown = JSON.parse(tool.parameters);
  const document = new SchemaDocument(languages, parameters, tool.name, tool.isStrict);
  const style = syntax.arguments;
  const spelling = new Spelling(languages, typeof style === 'object' ? 'json' : style);
  const value = yield* compileDocument(document, [AN_OBJECT], spelling);
  if (style === 'json') return value.language;

  if (value.literals.length > 0)
    document.refuse('enum or const', document.root.locate(), 'put it on the parameters themselves');
  if (typeof style === 'object') {
    const closing = around(syntax.call, 'arguments')[1];
    return yield* taggedArguments(document, value, { ...style, closing, schema: parameters });
  }
  const afterName = style === 'python' ? '=' : ':';
  return languages.or(
    value.objects.map((plan) => propertiesLanguage(languages, plan, spelling.bareLayout(plan, afterName))),
  );
}
