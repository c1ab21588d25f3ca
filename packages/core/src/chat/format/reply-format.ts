import { checkChoice, invalidArgument, TokenstepError } from '../../errors';
import { isRecord } from '../../json';
import { around, openingOf, type Hole } from './pattern';
import { THINK_TAGS, type ReplyMarkers } from './reply-markers';
import { TOOL_FORMATS, type ToolFormat } from './tool-formats';
import { GEMMA_QUOTE, type ToolSyntax } from './tool-syntax';

/** How a model writes its reply to one prompt. */
export interface ReplyFormat {
  /** How it writes tool calls. Absent if its chat template has them in a syntax that is not built in. */
  readonly toolFormat?: ToolFormat | ToolSyntax;
  /** `'optional'`: the reply may begin with thinking. `'open'`: the prompt has already begun it. */
  readonly thinking: 'none' | 'optional' | 'open';
  /** What it writes around its thinking and its answer. Default: `<think>` and `</think>`. */
  readonly markers?: ReplyMarkers;
}

/** A {@link ReplyFormat} that has been checked, with its defaults filled in. The parser and the grammar both read this. */
export interface ReplySyntax extends Required<ReplyMarkers> {
  /** As in the format. */
  readonly thinking: ReplyFormat['thinking'];
  /** How calls are written, if that is known. */
  readonly tools?: Required<ToolSyntax>;
  /** The starts and the end of an answer, without their white space. None of them is ever part of its text. */
  readonly answerMarkers: readonly string[];
  /** The words with which calls can begin. */
  readonly callOpenings: readonly string[];
  /** All the literal text. A special token has a part in a reply only if one of these spells it. */
  readonly literals: readonly string[];
}

/** Checks a format, and fills in its defaults. */
export function resolveFormat(format: ReplyFormat): ReplySyntax {
  const { thinking, toolFormat, markers = THINK_TAGS } = format;
  checkChoice('format.thinking', thinking, ['none', 'optional', 'open']);
  const { thinkingStart, thinkingEnd, answerStarts = [], answerEnd = '' } = markers;
  const required = [thinkingStart, thinkingEnd, ...answerStarts];
  if (!required.every(isMarker) || typeof answerEnd !== 'string')
    throw invalidArgument('format.markers', 'a thinkingStart, a thinkingEnd and others that are not blank', markers);
  const answerMarkers = [...answerStarts, answerEnd].map((marker) => marker.trim()).filter(Boolean);
  const syntax = { thinking, thinkingStart, thinkingEnd, answerStarts, answerEnd, answerMarkers };
  if (toolFormat === undefined) return { ...syntax, callOpenings: [], literals: [...required, answerEnd] };

  const tools = resolveToolFormat(toolFormat);
  const calls = [tools.call, ...tools.otherCalls];
  const insideCalls = typeof tools.arguments === 'object' ? tools.arguments.parameter : GEMMA_QUOTE;
  return {
    ...syntax,
    tools,
    callOpenings: [...new Set(calls.map((call) => openingOf(tools.start + call)))],
    literals: [...required, answerEnd, ...calls, tools.start, tools.separator, tools.end, insideCalls],
  };
}

export function resolveToolFormat(toolFormat: ToolFormat | ToolSyntax): Required<ToolSyntax> {
  if (!isRecord(toolFormat)) checkChoice('format.toolFormat', toolFormat, Object.keys(TOOL_FORMATS));
  const given = typeof toolFormat === 'string' ? TOOL_FORMATS[toolFormat] : toolFormat;
  const { call, otherCalls = [], start = '', separator = '', end = '', id = '$id' } = given;
  const { arguments: notation = 'json', parallel = true, unmarked = false } = given;

  for (const [name, text] of Object.entries({ start, separator, end, id }))
    if (typeof text !== 'string') throw invalidArgument(`format.toolFormat.${name}`, 'a string', text);
  const others: unknown = otherCalls;
  if (!Array.isArray(others)) throw invalidArgument('format.toolFormat.otherCalls', 'an array', others);
  for (const each of [call, ...otherCalls]) checkPattern('call', start, each, 'name', 'arguments');
  if (notation instanceof Object) {
    checkPattern('arguments.parameter', '', notation.parameter, 'key', 'value');
    if (around(notation.parameter, 'value')[1].trim() === '')
      throw invalidArgument('format.toolFormat.arguments.parameter', 'closed by a tag', notation.parameter);
    const quotes: readonly string[] | undefined = notation.quotes;
    if (quotes && !(quotes.length === 2 && quotes.every(isMarker)))
      throw invalidArgument('format.toolFormat.arguments.quotes', 'two texts that are not blank', notation.quotes);
  } else {
    checkChoice('format.toolFormat.arguments', notation, ['json', 'python', 'gemma']);
  }
  return { call, otherCalls, arguments: notation, start, separator, end, parallel, unmarked, id };
}

function isMarker(marker: unknown): boolean {
  return typeof marker === 'string' && marker.trim() !== '';
}

function checkPattern(name: string, start: string, pattern: unknown, first: Hole, second: Hole): void {
  const hasHoles = typeof pattern === 'string' && new RegExp(`\\$${first}[^]*\\$${second}`).test(pattern);
  if (hasHoles && openingOf(start + pattern) !== '') return;
  throw invalidArgument(`format.toolFormat.${name}`, `some text, then $${first} and then $${second}`, pattern);
}

/** The error for tools with a format that has no `toolFormat`. */
export function noToolFormat(): TokenstepError {
  return new TokenstepError(
    'INVALID_ARGUMENT',
    "The model's chat template has tool calls in an unknown syntax: describe it in format.toolFormat, or use @tokenstep/chat.",
  );
}

/** Whether a special token, given as its text, has a part in replies of this syntax. */
export function isReplyMarker(syntax: Pick<ReplySyntax, 'literals'>, text: string): boolean {
  return text !== '' && syntax.literals.some((literal) => literal.includes(text));
}
