import { invalidModel, pastLimit } from '../errors';
import { LIMITS } from '../limits';
import { readText } from './read';
import { Settings } from './settings';

/** A file that holds a JSON object, or undefined if there is none. */
export async function readJson(path: string): Promise<Settings | undefined> {
  const text = await readText(path);
  return text === undefined ? undefined : parseJson(path, text);
}

export function parseJson(path: string, text: string): Settings {
  checkExtent(path, text);
  let value: unknown;
  try {
    value = parseAsPython(text);
  } catch (error) {
    throw invalidModel(path, `is not valid JSON (${(error as Error).message})`, error);
  }
  return new Settings(path, value);
}

/** Python writes an infinite float as `Infinity`, which JSON lacks, and the configs of the Mamba models have one. */
function parseAsPython(text: string): unknown {
  return JSON.parse(text.replace(/(_limit":\s*\[[\s\d.,]*)Infinity/g, (_, before: string) => `${before}1e999`));
}

/**
 * Checks the text before it is parsed, since a value takes many times its text in memory. The depth comes free with this
 * pass, whereas `nestsWithin` would have to visit every entry of a large vocabulary again.
 */
function checkExtent(path: string, text: string): void {
  let [depth, values, isInString] = [0, 0, false];
  for (let index = 0; index < text.length; index++) {
    const character = text[index];
    if (character === '"') isInString = !isInString;
    else if (isInString) index += Number(character === '\\');
    else if (character === ',') values++;
    else if (character === ']' || character === '}') depth--;
    else if (character === '[' || character === '{') {
      values++;
      if (++depth > LIMITS.jsonDepth) throw pastLimit(path, LIMITS.jsonDepth, 'levels of nesting');
    }
  }
  if (values > LIMITS.headerValues) throw pastLimit(path, LIMITS.headerValues, 'values');
}
