import { TokenstepError } from '@tokenstep/core';
import { checkChoice, invalidArgument, REPLY_MARKERS } from '@tokenstep/core/authoring';
import type { FunctionTool, ReplyFormat, Tool, ToolFormat } from '@tokenstep/core';
import type { Definition } from '../cache';
import { dictionary, type Entry } from '../language/dictionary';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { builtIn } from '../language/regex';
import { checkLength, LIMITS } from '../limits';
import { SchemaDocument } from '../schema/document';
import { compileDocument } from '../schema/json';
import { fixedSchema } from '../schema/schema';
import { schemaLanguage, schemaText, type JsonSchema, type StandardSchema } from '../schema/source';
import type { Work } from '../work';
import { xmlParameters } from './xml-parameters';

/** `'auto'`: an answer or calls. `'none'`: an answer, with no call in it. `'required'`: calls. A name: one call of that tool. */
export type ToolChoice = 'auto' | 'none' | 'required' | { readonly name: string };

/** A tool that a reply may call. */
export interface GrammarTool extends Tool {
  /**
   * Whether a keyword of `parameters` that cannot be enforced is refused. With `false` it is left out, and the rest are
   * still enforced. Default: true.
   */
  readonly strict?: boolean;
}

/** What a chat reply may be. */
export interface ReplyGrammarOptions {
  /** How the model writes, from `detectReplyFormat`. It may think first, if this says so. */
  format: ReplyFormat;
  /** The schema of an answer. Default: any text. */
  schema?: JsonSchema | StandardSchema;
  /** The tools. The arguments of a call satisfy its tool's `parameters`. */
  tools?: readonly (GrammarTool | FunctionTool)[];
  /** Default: `'auto'`. */
  toolChoice?: ToolChoice;
  /** Whether there may be several calls, where the format has them. Default: true. */
  parallelCalls?: boolean;
}

/** A tool, with its schema as JSON text. */
interface Callable {
  readonly name: string;
  readonly parameters: string;
  readonly isStrict: boolean;
}

/** The options, checked and copied. It holds all that the grammar depends on. */
interface Reply {
  readonly thinking: ReplyFormat['thinking'];
  /** Absent if the request has no tools, so that an answer may hold any text. */
  readonly toolFormat?: ToolFormat;
  readonly schema?: string;
  readonly tools: readonly Callable[];
  readonly mayAnswer: boolean;
  readonly mayCallAgain: boolean;
}

const { thinkingStart, thinkingEnd, callStart, callEnd, pythonTag } = REPLY_MARKERS;

const AN_OBJECT = fixedSchema({ types: ['object'] });

/** What stands before and after a call's arguments. */
const CALL_FORMS: Record<ToolFormat, (name: string) => [string, string]> = {
  'qwen-json': (name) => [`${callStart}\n{"name": "${name}", "arguments": `, `}\n${callEnd}`],
  'qwen-xml': (name) => [`${callStart}\n<function=${name}>\n`, `</function>\n${callEnd}`],
  'llama-json': (name) => [`{"name": "${name}", "parameters": `, '}'],
};

export function defineReply(options: ReplyGrammarOptions): Definition {
  const { format, schema, tools = [], toolChoice = 'auto', parallelCalls = true } = options;
  checkChoice('format.thinking', format.thinking, ['none', 'optional', 'open']);
  const chosen = chosenTools(tools, toolChoice);
  if (chosen.length > 0) checkToolFormat(format.toolFormat);
  const reply: Reply = {
    thinking: format.thinking,
    toolFormat: tools.length > 0 ? format.toolFormat : undefined,
    schema: schema === undefined ? undefined : schemaText(schema),
    tools: chosen.map(({ name, parameters = { properties: {} }, strict }) => ({
      name,
      parameters: schemaText(parameters),
      isStrict: strict !== false,
    })),
    mayAnswer: toolChoice === 'auto' || toolChoice === 'none',
    mayCallAgain: parallelCalls && typeof toolChoice === 'string',
  };
  const key = JSON.stringify(reply);
  checkLength(key, LIMITS.jsonLength);
  return { key: `reply ${key}`, isReply: true, build: (languages) => replyLanguage(languages, reply) };
}

function chosenTools(given: readonly (GrammarTool | FunctionTool)[], toolChoice: ToolChoice): GrammarTool[] {
  const tools = given.map((tool): GrammarTool => ('function' in tool ? tool.function : tool));
  const names = tools.map(({ name }) => name);
  names.forEach((name, index) => {
    if (typeof name === 'string' && /^[^\s"\\<>]+$/.test(name) && names.indexOf(name) === index) return;
    throw invalidArgument(
      `tools[${index}].name`,
      'unique, and without spaces, quotes, backslashes or angle brackets',
      name,
    );
  });
  if (typeof toolChoice === 'string') checkChoice('toolChoice', toolChoice, ['auto', 'none', 'required']);
  if (toolChoice === 'auto' || toolChoice === 'none') return toolChoice === 'auto' ? tools : [];
  if (tools.length === 0) throw invalidArgument('tools.length', 'at least 1 when a call is required', 0);
  if (toolChoice === 'required') return tools;
  checkChoice('toolChoice.name', toolChoice.name, names);
  return [tools[names.indexOf(toolChoice.name)]];
}

function checkToolFormat(toolFormat: ToolFormat | undefined): void {
  if (toolFormat === undefined) {
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      "The model's chat template has no known format for tool calls: use a Qwen or Llama 3 model, or set format.toolFormat.",
    );
  }
  checkChoice('format.toolFormat', toolFormat, Object.keys(CALL_FORMS));
}

/** Thinking, and then an answer or calls, spaced as the templates space them. */
function* replyLanguage(languages: Languages, reply: Reply): Work<Language> {
  const body = yield* answerOrCalls(languages, reply);
  if (reply.thinking === 'none') return body;
  const afterThought = languages.sequence([
    languages.not(languages.containing(thinkingEnd)),
    languages.text(thinkingEnd),
    languages.repeat(languages.text('\n'), 0, 2),
    body,
  ]);
  if (reply.thinking === 'open') return afterThought;
  return languages.or([body, languages.then(languages.text(thinkingStart), afterThought)]);
}

function* answerOrCalls(languages: Languages, reply: Reply): Work<Language> {
  const { toolFormat, schema, tools, mayAnswer, mayCallAgain } = reply;
  let answer = languages.none;
  if (mayAnswer)
    answer = schema === undefined ? withoutCalls(languages, toolFormat) : yield* schemaLanguage(languages, schema);
  if (!toolFormat || tools.length === 0) return answer;

  const entries: Entry[] = [];
  for (const tool of tools) {
    const [before, after] = CALL_FORMS[toolFormat](tool.name);
    const body = yield* toolArguments(languages, tool, toolFormat);
    if (body !== languages.none)
      entries.push({ text: before, rest: () => languages.then(body, languages.text(after)) });
  }
  const call = dictionary(languages, entries);
  if (toolFormat === 'llama-json') return languages.or([answer, call, languages.then(languages.text(pythonTag), call)]);
  const later = languages.repeat(languages.then(languages.text('\n'), call), 0, mayCallAgain ? Infinity : 0);
  const calls = languages.then(call, later);
  // Free text may lead up to the calls.
  if (mayAnswer && schema === undefined) return languages.then(answer, languages.or([languages.empty, calls]));
  return languages.or([answer, calls]);
}

/** The texts in which no call begins. */
function withoutCalls(languages: Languages, format?: ToolFormat): Language {
  if (format === 'llama-json') return builtIn(String.raw`(?!\s*(\{|<\|))[^]*`);
  return format ? languages.not(languages.containing(callStart)) : languages.all;
}

function* toolArguments(languages: Languages, tool: Callable, format: ToolFormat): Work<Language> {
  if (tool.isStrict) return yield* argumentsLanguage(languages, tool, format);
  try {
    const language = yield* argumentsLanguage(languages, tool, format);
    if (language !== languages.none) return language;
  } catch (error) {
    if (!(error instanceof TokenstepError || error instanceof RangeError)) throw error;
  }
  // The schema is malformed, too large or contradictory, and the tool can still be called. The yield renews the budget.
  yield;
  return yield* argumentsLanguage(languages, { ...tool, parameters: 'true' }, format);
}

function* argumentsLanguage(languages: Languages, tool: Callable, format: ToolFormat): Work<Language> {
  const parameters: unknown = JSON.parse(tool.parameters);
  const document = new SchemaDocument(languages, parameters, tool.name, tool.isStrict);
  const value = yield* compileDocument(document, [AN_OBJECT]);
  return format === 'qwen-xml' ? yield* xmlParameters(document, value, parameters) : value.language;
}
