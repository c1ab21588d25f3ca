import { createReadStream } from 'node:fs';
import { decodeText, TokenstepError } from '@tokenstep/core';
import { createFileDecoder } from '@tokenstep/core/authoring';
import { expandPath } from '@tokenstep/models';

const MAX_INPUT_BYTES = 64 << 20;

/** The prompt from its argument, or from standard input when that is absent or `-`. */
export async function readPrompt(argument: string | undefined): Promise<string> {
  const isPiped = argument === '-' || (argument === undefined && !process.stdin.isTTY);
  const prompt = isPiped ? await readTextFile('-') : argument;
  if (prompt) return prompt;
  throw new TokenstepError('EMPTY_INPUT', 'The prompt is empty: give it after the model, or on standard input.');
}

/** A file, or standard input for `-`, without the newline that `echo` and editors end with. */
export async function readTextFile(path: string): Promise<string> {
  const name = path === '-' ? 'Standard input' : path;
  let bytes: Buffer;
  try {
    bytes = await readAll(path === '-' ? process.stdin : createReadStream(expandPath(path)));
  } catch (cause) {
    if (cause instanceof TokenstepError) throw cause;
    const message = `${name} could not be read (${(cause as Error).message}): give a text file.`;
    throw new TokenstepError('INVALID_ARGUMENT', message, { cause });
  }
  return decodeText(bytes, name).replace(/\n$/, '');
}

/** The text of standard input as it comes, so that a chat can answer one line before the next is written. */
export async function* pipedText(): AsyncIterable<string> {
  const decode = createFileDecoder('Standard input');
  for await (const part of process.stdin as AsyncIterable<Buffer>) yield decode(part, false);
  yield decode(new Uint8Array(), true);
}

async function readAll(input: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of input) {
    if ((size += chunk.length) > MAX_INPUT_BYTES)
      throw new TokenstepError('INVALID_ARGUMENT', `The input has more than ${MAX_INPUT_BYTES} bytes: give less.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
