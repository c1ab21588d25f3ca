import type { Tool } from '../contract/chat';
import { REPLY_MARKERS } from './format';
import { parseJson } from './json';
import { parameterTypes, typeOf } from './parameter-types';
import type { ReplyWriter } from './reply';
import type { Reading, Scanner } from './scanner';

const VALUE_END = '</parameter>';

/** The template writes these three as Python does. */
const PYTHON_WORDS = new Map(Object.entries({ True: 'true', False: 'false', None: 'null' }));

/**
 * Reads `<function=name><parameter=key>value</parameter></function>`, and writes its arguments as JSON. If that is not
 * what comes next, it gives false and consumes nothing.
 */
export function* readXmlCall(input: Scanner, out: ReplyWriter, tools: readonly Tool[]): Reading<boolean> {
  const name = yield* input.attempt(readTag(input, '<function='));
  if (name === undefined) return false;
  const { parameters } = tools.find((tool) => tool.name === name) ?? {};
  out.startCall(name);
  out.addArguments('{');
  for (let key, comma = ''; (key = yield* input.attempt(readTag(input, '<parameter='))) !== undefined; comma = ', ') {
    out.addArguments(`${comma}${JSON.stringify(key)}: `);
    yield* readValue(input, out, parameterTypes(parameters, key));
  }
  const isWhole = (yield* input.acceptSpaced('</function>')) || (yield* input.acceptSpaced(REPLY_MARKERS.callEnd));
  if (isWhole) out.addArguments('}');
  out.endCall();
  return true;
}

function* readTag(input: Scanner, opening: string): Reading<string | undefined> {
  if (!(yield* input.acceptSpaced(opening))) return undefined;
  const name = yield* input.run(/[^<>\n]/);
  return name !== '' && (yield* input.accept('>')) ? name : undefined;
}

/** A string has no quotes, so only the parameter's types tell the string `1` from the number. */
function* readValue(input: Scanner, out: ReplyWriter, types: readonly string[]): Reading {
  const escape = (text: string): string => JSON.stringify(text).slice(1, -1);
  // A value on lines of its own ends at the start of a line, and so may hold the end tag elsewhere.
  const isOnLines = (yield* input.accept('\n')) && !(yield* input.isNext(VALUE_END));
  const ends = isOnLines ? [`\n${VALUE_END}`] : [`\n${VALUE_END}`, VALUE_END];
  if (types.length === 1 && types[0] === 'string') {
    out.addArguments('"');
    if (yield* input.until(ends, (text) => out.addArguments(escape(text)))) out.addArguments('"');
    return;
  }
  let text = '';
  const isWhole = yield* input.until(ends, (piece) => (text += piece));
  const json = PYTHON_WORDS.get(text.trim()) ?? text.trim();
  const value = parseJson(json);
  const isJson = value !== undefined && typeof value !== 'string' && types.includes(typeOf(value));
  out.addArguments(isJson ? json : `"${escape(text)}${isWhole ? '"' : ''}`);
}
