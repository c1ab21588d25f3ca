import { buffer } from 'node:stream/consumers';
import { TokenstepError } from '@tokenstep/core';

/** The prompt from its argument, or from standard input when that is absent or `-`. */
export async function readPrompt(argument: string | undefined): Promise<string> {
  const isPiped = argument === '-' || (argument === undefined && !process.stdin.isTTY);
  const prompt = isPiped ? decodePiped(await buffer(process.stdin)) : argument;
  if (prompt) return prompt;
  throw new TokenstepError('EMPTY_INPUT', 'The prompt is empty: give it after the model, or on standard input.');
}

/** Drops Windows' line endings, and the newline that `echo` and editors end with. */
function decodePiped(bytes: Buffer): string {
  return decodeText(bytes, 'Standard input').replaceAll('\r\n', '\n').replace(/\n$/, '');
}

/** UTF-8, or UTF-16 with a byte-order mark. The mark is dropped. */
export function decodeText(bytes: Buffer, name: string): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new TokenstepError('INVALID_ARGUMENT', `${name} is not UTF-8 or UTF-16 text: save it as UTF-8.`, { cause });
  }
}
