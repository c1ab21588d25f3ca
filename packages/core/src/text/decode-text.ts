import { TokenstepError } from '../errors';

/**
 * The text of a file as any editor may have saved it: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped, and
 * every line ends in `\n`. Other bytes are an `INVALID_ARGUMENT` error.
 *
 * @param name - What the error calls the file.
 */
export function decodeText(bytes: Uint8Array, name = 'The file'): string {
  const encoding = { '255,254': 'utf-16le', '254,255': 'utf-16be' }[bytes.subarray(0, 2).join()];
  const invalid = (problem: string, cause?: unknown): TokenstepError =>
    new TokenstepError('INVALID_ARGUMENT', `${name} ${problem}: save it as UTF-8 text.`, { cause });
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw invalid('is not UTF-8 or UTF-16 text', cause);
  }
  if (text.includes('\0')) throw invalid('has a NUL character, as binary files and UTF-16 with no byte-order mark do');
  return text.replace(/\r\n?/g, '\n');
}
