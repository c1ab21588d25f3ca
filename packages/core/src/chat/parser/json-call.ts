import { isRecord, parseJson } from '../../json';
import type { ReplyWriter } from './reply';
import type { Reading, Scanner } from './scanner';

/** Passes on a JSON object as it is written. A `<` outside a string may begin a marker, and ends it early. */
export function* readJsonArguments(input: Scanner, out: ReplyWriter): Reading {
  yield* readBracketed(input, '<', (text) => out.addArguments(text));
}

/**
 * Reads a call that is one JSON object, but not in its usual form: in another order, with no arguments, or with its
 * arguments in a string. Such a call cannot be streamed.
 */
export function* readWholeJsonCall(
  input: Scanner,
  nameKey: string,
): Reading<{ name: string; argumentsText: string } | undefined> {
  const call = parseJson(yield* readJsonText(input, ['{']));
  if (!isRecord(call)) return undefined;

  const { [nameKey]: name, type = 'function', ...rest } = call;
  const [[key, given] = ['arguments', {}], ...others] = Object.entries(rest).filter(
    ([each]) => each !== 'id' && each !== 'tool_call_id',
  );
  const value = typeof given === 'string' ? parseJson(given) : given;
  const isCall = type === 'function' && others.length === 0 && (key === 'arguments' || key === 'parameters');
  return isCall && typeof name === 'string' && isRecord(value)
    ? { name, argumentsText: JSON.stringify(value) }
    : undefined;
}

/** Reads what may be a JSON object or array, if it begins with one of `brackets`. Empty if it does not. */
export function* readJsonText(input: Scanner, brackets: readonly string[]): Reading<string> {
  yield* input.run(/\s/);
  if (!brackets.includes(yield* input.peek())) return '';
  let text = '';
  // A failed attempt is read again. Two that disagree on where strings are cannot both pass an escape, so few overlap.
  yield* readBracketed(input, '<\\', (piece) => (text += piece));
  return text;
}

/** From an opening bracket to the one that closes it, or to one of `ends` outside a string. */
function* readBracketed(input: Scanner, ends: string, onText: (text: string) => void): Reading {
  const [open, close] = (yield* input.peek()) === '[' ? '[]' : '{}';
  let [depth, isInString, isEscaped] = [0, false, false];
  do {
    const next = yield* input.peek();
    if (next === '' || (ends.includes(next) && !isInString)) return;
    onText(input.take(1));
    if (next === '"' && !isEscaped) isInString = !isInString;
    else if (!isInString) depth += Number(next === open) - Number(next === close);
    isEscaped = isInString && !isEscaped && next === '\\';
  } while (depth > 0);
}
