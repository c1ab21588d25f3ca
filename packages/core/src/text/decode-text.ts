import { TokenstepError } from '../errors';

/**
 * The text of a file as any editor may have saved it: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped, and
 * every line ends in `\n`. Other bytes are an `INVALID_ARGUMENT` error.
 *
 * @param name - What the error calls the file.
 */
export function decodeText(bytes: Uint8Array, name = 'The file'): string {
  return cleanText(createFileDecoder(name)(bytes, true), name);
}

/**
 * Decodes a file that arrives in parts, as a pipe does, in the encodings of `decodeText`. Call the result with each part
 * in turn. It drops the byte-order mark, and leaves line endings as they are.
 *
 * @param name - What an error calls the file.
 */
export function createFileDecoder(name: string): (part: Uint8Array, isLast: boolean) => string {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  return (part, isLast) => {
    decoder ??= new TextDecoder(encodingOf(part), { fatal: true });
    try {
      return decoder.decode(part, { stream: !isLast });
    } catch (cause) {
      throw notText(`${name} is not UTF-8 or UTF-16 text`, cause);
    }
  };
}

/**
 * Gives what `decodeText` would, for a file that is already a string. `readFile(path, 'utf8')` leaves the byte-order
 * mark and CRLF in place, and turns UTF-16 into text with NUL characters, which is an `INVALID_ARGUMENT` error.
 *
 * @param name - What the error calls the file.
 */
export function cleanText(text: string, name: string): string {
  if (text.includes('\0')) throw notText(`${name} has a NUL character, as binary files and UTF-16 read as UTF-8 do`);
  return text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
}

/**
 * `TextDecoder` must be told the encoding, and Windows PowerShell writes UTF-16. Its byte-order mark is FF FE or FE FF.
 * UTF-8 has neither byte, so the first is enough when a pipe has delivered no more.
 */
function encodingOf(start: Uint8Array): string {
  const beginsWith = (...mark: number[]): boolean => start[0] === mark[0] && (start.length < 2 || start[1] === mark[1]);
  if (beginsWith(0xff, 0xfe)) return 'utf-16le';
  if (beginsWith(0xfe, 0xff)) return 'utf-16be';
  return 'utf-8';
}

function notText(problem: string, cause?: unknown): TokenstepError {
  return new TokenstepError('INVALID_ARGUMENT', `${problem}: save it as UTF-8 text.`, { cause });
}
