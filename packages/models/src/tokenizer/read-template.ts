import type { LoadOptions } from '@tokenstep/core';
import { isText } from '../files/settings';
import { readCheckpoint, resolveModel } from '../open-model';
import { folderTemplates } from './from-folder';

/** The Jinja source of a model's chat template, if it has one. */
export async function readChatTemplate(
  source: string,
  options: Pick<LoadOptions, 'signal' | 'onProgress'> = {},
): Promise<string | undefined> {
  const { kind, path, settings } = await readCheckpoint(await resolveModel(source, options));
  return kind === 'gguf'
    ? [settings.get('tokenizer.chat_template')].find(isText)
    : (await folderTemplates(path)).default;
}
