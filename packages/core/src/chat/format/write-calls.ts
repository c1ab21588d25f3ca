import type { ToolCall } from '../../contract/chat';
import { isRecord, jsonTypeOf, spacedJson } from '../../json';
import { fillPattern } from './pattern';
import { GEMMA_QUOTE, type Notation, type ToolSyntax } from './tool-syntax';

/** A key that needs no quotes in Python's and Gemma's notations. */
const BARE_KEY = /^[\w$.-]+$/;

const PYTHON_WORDS = new Map<unknown, string>([
  [true, 'True'],
  [false, 'False'],
  [null, 'None'],
]);

/** Calls as a model writes them. */
export function writeCalls(syntax: Required<ToolSyntax>, calls: readonly ToolCall[]): string {
  const written = calls.map(({ id = '', name, arguments: given }, index) =>
    fillPattern(syntax.call, { id, name, index: String(index), arguments: writeArguments(syntax, given) }),
  );
  return syntax.start + written.join(syntax.separator) + syntax.end;
}

function writeArguments({ arguments: notation }: Required<ToolSyntax>, given: ToolCall['arguments']): string {
  if (notation === 'json') return spacedJson(given);
  if (notation === 'gemma') return writeValue(given, notation).slice(1, -1);
  const entries = Object.entries(given);
  if (notation === 'python')
    return entries.map(([key, value]) => `${writeKey(key)}=${writeValue(value, notation)}`).join(', ');
  const parameters = entries.map(([key, value]) => {
    const isString = typeof value === 'string';
    const [open, close] = notation.quotes && isString && /[<&\n]/.test(value) ? notation.quotes : ['', ''];
    const text = isString ? open + value + close : spacedJson(value);
    return fillPattern(notation.parameter, { key, value: text, type: jsonTypeOf(value), isString: String(isString) });
  });
  return parameters.join('');
}

/** A JSON value in a notation. */
export function writeValue(value: unknown, notation: Notation): string {
  if (notation === 'json') return spacedJson(value);
  const isGemma = notation === 'gemma';
  const comma = isGemma ? ',' : ', ';
  if (Array.isArray(value)) return `[${value.map((item) => writeValue(item, notation)).join(comma)}]`;
  if (isRecord(value)) {
    const members = Object.entries(value).map(
      ([key, item]) => (isGemma ? `${writeKey(key)}:` : `${JSON.stringify(key)}: `) + writeValue(item, notation),
    );
    return `{${members.join(comma)}}`;
  }
  if (!isGemma) return PYTHON_WORDS.get(value) ?? JSON.stringify(value);
  const isRawString = typeof value === 'string' && !value.includes(GEMMA_QUOTE);
  return isRawString ? GEMMA_QUOTE + value + GEMMA_QUOTE : JSON.stringify(value);
}

/** A key of Gemma's notation or the name of a Python argument, which has quotes only if it needs them. */
export function writeKey(key: string): string {
  return BARE_KEY.test(key) ? key : JSON.stringify(key);
}
