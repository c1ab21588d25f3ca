import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { TokenstepError } from '@tokenstep/core';

/** The prompt from its argument, or from standard input when that is absent or `-`. */
export async function readPrompt(argument: string | undefined): Promise<string> {
  const isPiped = argument === '-' || (argument === undefined && !process.stdin.isTTY);
  const prompt = isPiped ? await readTextFile('-') : argument;
  if (prompt) return prompt;
  throw new TokenstepError('EMPTY_INPUT', 'The prompt is empty: give it after the model, or on standard input.');
}

/** A file, or standard input for `-`, with \n for any line ending, and without the one that `echo` and editors end with. */
export async function readTextFile(path: string): Promise<string> {
  const name = path === '-' ? 'Standard input' : path;
  const bytes = await (path === '-' ? buffer(process.stdin) : readFile(path)).catch((cause: unknown) => {
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      `${name} could not be read (${(cause as Error).message}): give a text file.`,
      { cause },
    );
  });
  return decodeText(bytes, name).replace(/\r\n?/g, '\n').replace(/\n$/, '');
}

/** UTF-8, or UTF-16 with a byte-order mark. The mark is dropped. */
export function decodeText(bytes: Buffer, name: string): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  const invalid = (problem: string, cause?: unknown): TokenstepError =>
    new TokenstepError('INVALID_ARGUMENT', `${name} ${problem}: save it as UTF-8 text.`, { cause });
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw invalid('is not UTF-8 or UTF-16 text', cause);
  }
  if (text.includes('\0')) throw invalid('has a NUL character, as binary files and UTF-16 with no byte-order mark do');
  return text;
}
