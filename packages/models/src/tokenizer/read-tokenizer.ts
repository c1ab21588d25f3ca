import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Token } from '@tokenstep/core';
import type { Checkpoint } from '../files/checkpoint';
import { FOLDER } from '../files/folder';
import { tokenizerOfBytes } from './bytes';
import type { TokenizerDefinition } from './definition';
import { tokenizerFromFolder } from './from-folder';
import { tokenizerFromGguf } from './from-gguf';
import { wordTokenizerFromGguf } from './gguf-words';
import { createTokenizer } from './tokenizer';

/** The tokenizer that comes with a model, given what its blueprint says. */
export async function readTokenizer(
  { kind, path, settings }: Checkpoint,
  { byteLevel, head = 'tokens' }: { readonly byteLevel?: boolean; readonly head?: string },
  vocabSize: number,
): Promise<TokenizerDefinition> {
  const hasOwn = kind === 'gguf' ? settings.has('tokenizer.ggml.model') : existsSync(join(path, FOLDER.tokenizer));
  if (byteLevel && !hasOwn && vocabSize >= 256) return tokenizerOfBytes(path);
  // WordPiece and Unigram cannot spell every text, so they suit only a model that writes none.
  const allowsWords = head !== 'tokens';
  if (kind === 'folder') return tokenizerFromFolder(path, settings, allowsWords);
  return (allowsWords ? wordTokenizerFromGguf(settings) : undefined) ?? tokenizerFromGguf(settings);
}

/** The tokens of a text among a model's settings. They are its bytes if the model comes with no tokenizer. */
export async function tokensOfSetting(checkpoint: Checkpoint, text: string, vocabSize: number): Promise<Token[]> {
  const definition = await readTokenizer(checkpoint, { byteLevel: true }, vocabSize);
  return createTokenizer(definition, vocabSize).encode(text, { bos: false, parseSpecial: true });
}
