import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { readBytes } from '../../files/read';

/** The tokens of a smaller vocabulary, from a tensor that has for each how far it is above its own index. */
export async function readTokenOffsets(
  checkpoint: Checkpoint,
  name: string,
  count: number,
  vocabSize: number,
): Promise<number[]> {
  const { path, offset, type, shape } = checkpoint.stored(name);
  if (type !== 'i64' || shape.join() !== String(count) || count > vocabSize)
    throw invalidModel(path, `has a ${name} that is not ${count} 64-bit integers for a vocabulary of ${vocabSize}`);
  const bytes = await readBytes(path, offset, 8 * count);
  const tokens = Array.from({ length: count }, (_, index) => index + Number(bytes.readBigInt64LE(8 * index)));
  if (tokens.some((token, index) => token >= vocabSize || token <= (tokens[index - 1] ?? -1)))
    throw invalidModel(path, `has a ${name} whose tokens do not rise within a vocabulary of ${vocabSize}`);
  return tokens;
}
