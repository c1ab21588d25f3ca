import { TokenstepError } from '@tokenstep/core';
import { checkChoice, invalidArgument, REPLY_MARKERS } from '@tokenstep/core/authoring';
import type { FunctionTool, ReplyFormat, Tool, ToolFormat } from '@tokenstep/core';
import type { Language, Languages } from './rules/languages';
import { regexLanguage } from './rules/regex';
import type { Item, Rule } from './rules/rules';
import type { Speller } from './rules/speller';
import { JsonRules } from './schema/json-rules';
import { unsupported, type Located } from './schema/keywords';
import { toJsonSchema, type JsonSchema, type StandardSchema } from './schema/source';

/** `'auto'`: an answer or calls. `'none'`: an answer, with no call in it. `'required'`: calls. A name: one call of that tool. */
export type ToolChoice = 'auto' | 'none' | 'required' | { readonly name: string };

/** What a chat reply may be. */
export interface ReplyGrammarOptions {
  /** How the model writes, from `detectReplyFormat`. It may think first, if this says so. */
  format: ReplyFormat;
  /** The schema of an answer. Default: any text. */
  schema?: JsonSchema | StandardSchema;
  /** The tools. The arguments of a call satisfy its tool's `parameters`. */
  tools?: readonly (Tool | FunctionTool)[];
  /** Default: `'auto'`. */
  toolChoice?: ToolChoice;
  /** Whether there may be several calls, where the format has them. Default: true. */
  parallelCalls?: boolean;
}

const { thinkingStart, thinkingEnd, callStart, callEnd, pythonTag } = REPLY_MARKERS;

const VALUE_END = '\n</parameter>';

/** An unquoted string's automaton is copied for each length, so a longer `maxLength` is lowered to this. */
const MAX_UNQUOTED_LENGTH = 1024;

const AN_OBJECT: Located = { schema: { type: 'object' }, path: 'arguments' };

/** Thinking, and then an answer or calls, spaced as the templates space them. */
export function replyRule(speller: Speller, options: ReplyGrammarOptions): Rule {
  const { rules, languages } = speller;
  const { thinking } = options.format;
  checkChoice('format.thinking', thinking, ['none', 'optional', 'open']);
  const body = rules.choice(...answerOrCalls(speller, options));
  if (thinking === 'none') return body;
  const thought = languages.then(languages.not(languages.containing(thinkingEnd)), languages.text(thinkingEnd));
  const rest = [speller.spell(thought), rules.choice([], ['\n'], ['\n\n']), body];
  return thinking === 'open' ? rules.choice(rest) : rules.choice([body], [thinkingStart, ...rest]);
}

export function schemaRule(speller: Speller, schema: unknown): Rule {
  const json = new JsonRules(speller, toJsonSchema(schema), '');
  return json.value([json.document.root]);
}

function answerOrCalls(speller: Speller, options: ReplyGrammarOptions): Item[][] {
  const { rules, languages } = speller;
  const { format, schema, tools = [], toolChoice = 'auto', parallelCalls = true } = options;
  const chosen = chosenTools(options);
  const toolFormat = tools.length > 0 ? format.toolFormat : undefined;
  const answer = (): Rule =>
    schema === undefined ? speller.spell(withoutCalls(languages, toolFormat)) : schemaRule(speller, schema);
  if (chosen.length === 0) return [[answer()]];

  if (toolFormat === undefined) {
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      "The model's chat template has no known format for tool calls: use a Qwen or Llama 3 model, or set format.toolFormat.",
    );
  }
  checkChoice('format.toolFormat', toolFormat, ['qwen-json', 'qwen-xml', 'llama-json'] as const);
  const call = rules.choice(...chosen.map((tool) => callItems(speller, tool, toolFormat)));
  if (toolFormat === 'llama-json') return [[call], [pythonTag, call], ...(toolChoice === 'auto' ? [[answer()]] : [])];
  const most = parallelCalls && typeof toolChoice === 'string' ? Infinity : 0;
  const calls = [call, rules.repeat(rules.choice(['\n', call]), 0, most)];
  if (toolChoice !== 'auto') return [calls];
  return schema === undefined ? [[answer(), rules.choice([], calls)]] : [[answer()], calls];
}

/** The texts in which no call begins. */
function withoutCalls(languages: Languages, format?: ToolFormat): Language {
  if (format === 'llama-json') return regexLanguage(languages, String.raw`(?!\s*(\{|<\|))[^]*`);
  return format ? languages.not(languages.containing(callStart)) : languages.all;
}

function chosenTools({ tools: given = [], toolChoice = 'auto' }: ReplyGrammarOptions): Tool[] {
  const tools = given.map((tool) => ('function' in tool ? tool.function : tool));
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

function callItems(speller: Speller, { name, parameters = { properties: {} } }: Tool, format: ToolFormat): Item[] {
  const json = new JsonRules(speller, toJsonSchema(parameters), name);
  const schemas = [json.document.root, AN_OBJECT];
  if (format === 'llama-json') return [`{"name": "${name}", "parameters": `, json.value(schemas), '}'];
  if (format === 'qwen-json')
    return [`${callStart}\n{"name": "${name}", "arguments": `, json.value(schemas), `}\n${callEnd}`];

  const { rules, languages } = speller;
  const tagName = regexLanguage(languages, String.raw`[^<>\n]+`);
  const property = (key: string | Language, of: readonly Located[]): Item[] => {
    const isText = typeof key === 'string';
    const written =
      isText && languages.matches(tagName, key)
        ? key
        : speller.spell(isText ? languages.none : languages.and(key, tagName));
    return ['<parameter=', written, '>', parameterValue(speller, json, of), '\n'];
  };
  const bodies = json.document.shapes(schemas).flatMap((shape) => {
    if (shape.values)
      throw unsupported('enum or const', json.document.root.path, 'put it on the parameters themselves');
    return shape.types.includes('object') ? [[json.properties(shape, { separator: '', property })]] : [];
  });
  return [`${callStart}\n<function=${name}>\n`, rules.choice(...bodies), `</function>\n${callEnd}`];
}

/** From the line break before a value to its end tag. A string has no quotes, and anything else is JSON. */
function parameterValue(speller: Speller, json: JsonRules, schemas: readonly Located[]): Rule {
  const { rules, languages } = speller;
  const shapes = json.document.shapes(schemas);
  const others = shapes.flatMap((shape) => json.alternatives(shape, false));
  // The parser would take such a string for a value of another type.
  const isMixed =
    others.some(([first]) => first !== 'null') || shapes.some(({ values, types }) => !values && types.length > 2);
  const jsonLike = regexLanguage(languages, String.raw`\s*([-\d[{]|[tT]rue|[fF]alse)[^]*`);
  const strings = shapes.map((shape) => {
    const text = languages.and(
      json.strings(shape, MAX_UNQUOTED_LENGTH),
      isMixed ? languages.not(jsonLike) : languages.all,
    );
    // Beside a count, watching for the whole end tag would take too many states.
    const end = shape.range('string')[1] < Infinity ? VALUE_END.slice(0, 2) : VALUE_END;
    const body = languages.and(languages.then(languages.text('\n'), text), languages.not(languages.containing(end)));
    return [speller.spell(languages.then(body, languages.text(VALUE_END)))];
  });
  return rules.choice(...strings, ...others.map((items) => ['\n', ...items, VALUE_END]));
}
