// Python's and Gemma's values differ from JSON only in their spelling, so they are rewritten a piece at a time.
import { GEMMA_QUOTE } from '../format/tool-syntax';
import { Scanner, type Reading } from './scanner';

type Write = (json: string) => void;

const JSON_WORDS = new Map(Object.entries({ True: 'true', False: 'false', None: 'null' }));

/** A tuple becomes an array. */
const JSON_PUNCTUATION = new Map(Object.entries({ '(': '[', ')': ']', ':': ': ', '=': ': ' }));

/** What follows the backslash in JSON, where Python has something else. */
const JSON_ESCAPES = new Map(Object.entries({ "'": 'u0027', x: 'u00' }));

export const escapeJson = (text: string): string => JSON.stringify(text).slice(1, -1);

/**
 * Reads values, and keys with `:` or `=`, up to a closing bracket that none of them opened, and writes them as JSON. It
 * gives false if it meets a marker or the end of the text first.
 */
export function* readLiterals(input: Scanner, write: Write): Reading<boolean> {
  for (let depth = 0; ;) {
    yield* input.run(/\s/);
    const next = yield* input.peek();
    if (yield* input.accept(GEMMA_QUOTE)) {
      write('"');
      if (yield* input.until(GEMMA_QUOTE, (text) => write(escapeJson(text)))) write('"');
    } else if (next === '' || next === '<') {
      return false;
    } else if (next === '"' || next === "'") {
      yield* readString(input, write);
    } else if (next === ',') {
      input.take(1);
      yield* input.run(/\s/);
      // Python allows a comma after the last item.
      if (!/[)\]}]/.test(yield* input.peek())) write(', ');
    } else if (/[([{)\]}:=]/.test(next)) {
      if (/[([{]/.test(next)) depth++;
      else if (/[)\]}]/.test(next) && depth-- === 0) return true;
      write(JSON_PUNCTUATION.get(input.take(1)) ?? next);
    } else {
      const word = (yield* input.run(/[^([{)\]}:=,<'"]/)).trimEnd();
      const isKey = /[:=]/.test(yield* input.peek());
      write(isKey ? JSON.stringify(word) : (JSON_WORDS.get(word) ?? word));
    }
  }
}

/** A whole text in Python's notation as JSON, which is malformed if the text is no value. */
export function pythonToJson(text: string): string {
  const input = new Scanner();
  input.add(text);
  input.end();
  let json = '';
  readLiterals(input, (piece) => (json += piece)).next();
  input.upTo([], (rest) => (json += rest)).next();
  return json;
}

function* readString(input: Scanner, write: Write): Reading {
  const quote = input.take(1);
  write('"');
  while ((yield* input.peek()) !== '') {
    const character = input.take(1);
    if (character === quote && (quote === '"' || (yield* input.foresee(readEndOfValue(input))))) {
      write('"');
      return;
    }
    if (character === '\\') yield* readEscape(input, write);
    else write(character === '"' || character < ' ' ? escapeJson(character) : character);
  }
}

/** LFM2's template does not escape an apostrophe, so a single quote closes a string only where a value can end. */
function* readEndOfValue(input: Scanner): Reading<boolean> {
  yield* input.run(/\s/);
  return /^[,:)\]}]?$/.test(yield* input.peek());
}

/** Python keeps the backslash of an escape that it does not know. */
function* readEscape(input: Scanner, write: Write): Reading {
  const next = yield* input.peek();
  write(/["\\/bfnrtu'x]/.test(next) ? `\\${JSON_ESCAPES.get(input.take(1)) ?? next}` : '\\\\');
}
