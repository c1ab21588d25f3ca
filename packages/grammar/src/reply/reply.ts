import type { FunctionTool, ReplyFormat, Tool } from '@tokenstep/core';
import {
  bareTool,
  checkChoice,
  checkOptionNames,
  invalidArgument,
  isRecord,
  noToolFormat,
  resolveFormat,
} from '@tokenstep/core/authoring';
import type { ReplySyntax } from '@tokenstep/core/authoring';
import type { Definition } from '../cache';
import { defineSource, type GrammarSource } from '../grammar-source';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { builtIn } from '../language/regex';
import { checkLength, LIMITS } from '../limits';
import { schemaText, type JsonSchema, type StandardSchema } from '../schema/source';
import type { Work } from '../work';
import { callsLanguage, type Callable } from './calls';
import { characterOf, lineBreaks, without } from './patterns';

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
  /** What an answer must be, in place of a `schema`: a match of a pattern, a choice, or a text of a GBNF grammar. */
  grammar?: GrammarSource;
  /** The tools. The arguments of a call satisfy its tool's `parameters`. */
  tools?: readonly (GrammarTool | FunctionTool)[];
  /** Default: `'auto'`. */
  toolChoice?: ToolChoice;
  /** Whether there may be several calls, where the format has them. Default: true. */
  parallelCalls?: boolean;
}

/** The options, checked and copied. It holds all that the grammar depends on. */
interface Reply {
  readonly syntax: ReplySyntax;
  /** Whether the request has tools, chosen or not. Without any, an answer may hold what looks like a call. */
  readonly hasTools: boolean;
  /** Absent if an answer may be any text. */
  readonly answer?: Definition;
  readonly tools: readonly Callable[];
  readonly mayAnswer: boolean;
  readonly mayCallAgain: boolean;
}

export function defineReply(options: ReplyGrammarOptions): Definition {
  checkOptionNames('compileReplyGrammar', options, {
    format: true,
    schema: true,
    grammar: true,
    tools: true,
    toolChoice: true,
    parallelCalls: true,
  });
  const { format, schema, grammar, tools = [], toolChoice = 'auto', parallelCalls = true } = options;
  if (schema !== undefined && grammar !== undefined)
    throw invalidArgument('grammar', 'left out beside a schema', grammar);
  const source = schema === undefined ? grammar : { schema };
  const syntax = resolveFormat(format);
  const chosen = chosenTools(tools.map(bareTool), toolChoice);
  checkNames(chosen, syntax);
  const reply: Reply = {
    syntax,
    hasTools: tools.length > 0,
    answer: source === undefined ? undefined : defineSource(source),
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
  return { key: `reply ${key}`, replyLiterals: syntax.literals, build: (languages) => replyLanguage(languages, reply) };
}

function chosenTools(tools: GrammarTool[], toolChoice: ToolChoice): GrammarTool[] {
  const names = tools.map(({ name }) => name);
  names.forEach((name, index) => {
    if (typeof name === 'string' && /^[^\s"\\<>]+$/.test(name) && names.indexOf(name) === index) return;
    throw invalidArgument(
      `tools[${index}].name`,
      'unique, and without spaces, quotes, backslashes or angle brackets',
      name,
    );
  });
  if (!isRecord(toolChoice)) checkChoice('toolChoice', toolChoice, ['auto', 'none', 'required']);
  if (toolChoice === 'auto' || toolChoice === 'none') return toolChoice === 'auto' ? tools : [];
  if (tools.length === 0) throw invalidArgument('tools.length', 'at least 1 when a call is required', 0);
  if (toolChoice === 'required') return tools;
  checkChoice('toolChoice.name', toolChoice.name, names);
  return [tools[names.indexOf(toolChoice.name)]];
}

/** The reply's parser must be able to tell where each name ends. */
function checkNames(tools: readonly GrammarTool[], syntax: ReplySyntax): void {
  if (tools.length === 0) return;
  if (!syntax.tools) throw noToolFormat();
  const inName = characterOf(syntax.tools.call, 'name');
  for (const { name } of tools) {
    const stray = name.split('').find((character) => !inName.test(character) || character === '$');
    if (stray) throw invalidArgument("A tool's name", `without ${stray}, in this model's format`, name);
  }
}

/** Thinking, and then an answer or calls, spaced as the templates space them. */
function* replyLanguage(languages: Languages, reply: Reply): Work<Language> {
  const { thinking, thinkingStart, thinkingEnd } = reply.syntax;
  const body = yield* answerOrCalls(languages, reply);
  if (thinking === 'none') return body;
  const afterThought = languages.sequence([
    without(languages, [thinkingEnd]),
    languages.text(thinkingEnd),
    lineBreaks(languages),
    body,
  ]);
  if (thinking === 'open') return afterThought;
  return languages.or([body, languages.sequence([lineBreaks(languages), languages.text(thinkingStart), afterThought])]);
}

function* answerOrCalls(languages: Languages, reply: Reply): Work<Language> {
  const { syntax, tools, mayAnswer, mayCallAgain } = reply;
  const optional = (language: Language): Language => languages.or([languages.empty, language]);
  // The prompt may have written the start of the answer already.
  const enclosed = (text: Language): Language =>
    languages.sequence([
      optional(languages.text(syntax.answerStarts.at(0) ?? '')),
      text,
      optional(languages.text(syntax.answerEnd)),
    ]);

  let answer = languages.none;
  if (mayAnswer) answer = enclosed(reply.answer ? yield* reply.answer.build(languages) : freeText(languages, reply));
  if (!syntax.tools || tools.length === 0) return answer;

  const calls = yield* callsLanguage(languages, syntax.tools, tools, mayCallAgain);
  const mayTalkFirst = mayAnswer && !reply.answer && !syntax.tools.unmarked;
  if (mayTalkFirst) return languages.then(answer, optional(calls));
  return languages.or([answer, languages.sequence([enclosed(languages.empty), lineBreaks(languages), calls])]);
}

/** The texts in which no call begins, and no marker of the answer stands. */
function freeText(languages: Languages, { syntax, hasTools }: Reply): Language {
  const markers = syntax.answerMarkers;
  const openings = hasTools ? syntax.callOpenings : [];
  if (!syntax.tools?.unmarked) return without(languages, [...markers, ...openings]);
  const opening = languages.or(openings.map((text) => languages.text(text)));
  const beginsCall = languages.sequence([builtIn(String.raw`\s*`), opening, languages.all]);
  return languages.and([without(languages, markers), languages.not(beginsCall)]);
}
