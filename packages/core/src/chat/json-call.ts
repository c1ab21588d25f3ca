import { isRecord, parseJson } from './json';
import type { ReplyWriter } from './reply';
import type { Reading, Scanner } from './scanner';

/** Reads `{"name": ..., "arguments": {...}}`. If that is not what comes next, it gives false and consumes nothing. */
export function* readJsonCall(input: Scanner, out: ReplyWriter, isTool: (name: string) => boolean): Reading<boolean> {
  const name = yield* input.attempt(readHead(input, isTool));
  if (name === undefined) return yield* input.attempt(readWholeCall(input, out, isTool));
  out.startCall(name);
  yield* readObject(input, '<', (text) => out.addArguments(text));
  out.endCall();
  yield* input.acceptSpaced('}');
  return true;
}

/** All that comes before the arguments in the usual order, which lets them be streamed. Gives the name. */
function* readHead(input: Scanner, isTool: (name: string) => boolean): Reading<string | undefined> {
  if (!(yield* input.acceptSpaced('{', '"name"', ':', '"'))) return undefined;
  const name = yield* input.run(/[^"\\\n]/);
  if (!isTool(name) || !(yield* input.acceptSpaced('"', ','))) return undefined;
  if (!(yield* input.acceptSpaced('"arguments"', ':')) && !(yield* input.acceptSpaced('"parameters"', ':'))) {
    return undefined;
  }
  yield* input.run(/\s/);
  return (yield* input.peek()) === '{' ? name : undefined;
}

/** A call in another order, with no arguments, or with its arguments in a string. */
function* readWholeCall(input: Scanner, out: ReplyWriter, isTool: (name: string) => boolean): Reading<boolean> {
  yield* input.run(/\s/);
  if ((yield* input.peek()) !== '{') return false;
  let text = '';
  // A failed attempt is read again. Two that disagree on where strings are cannot both pass an escape, so few overlap.
  yield* readObject(input, '<\\', (piece) => (text += piece));
  const call = parseJson(text);
  if (!isRecord(call)) return false;
  const { name, type = 'function', ...rest } = call;
  const [[key, given] = ['arguments', {}], ...others] = Object.entries(rest);
  const value = typeof given === 'string' ? parseJson(given) : given;
  const isCall = type === 'function' && others.length === 0 && (key === 'arguments' || key === 'parameters');
  if (!isCall || typeof name !== 'string' || !isTool(name) || !isRecord(value)) return false;
  out.startCall(name);
  out.addArguments(JSON.stringify(value));
  out.endCall();
  return true;
}

/** From an opening brace to the one that closes it, or to one of `ends` outside a string. A `<` may begin a marker. */
function* readObject(input: Scanner, ends: string, onText: (text: string) => void): Reading {
  let [depth, isInString, isEscaped] = [0, false, false];
  do {
    const next = yield* input.peek();
    if (next === '' || (ends.includes(next) && !isInString)) return;
    onText(input.take(1));
    if (next === '"' && !isEscaped) isInString = !isInString;
    else if (!isInString) depth += Number(next === '{') - Number(next === '}');
    isEscaped = isInString && !isEscaped && next === '\\';
  } while (depth > 0);
}
