import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { clipped } from '../errors';
import { refuseAdapter } from './impostors';
import { readJson } from './json';
import { readSafetensors, shardNames } from './safetensors';
import type { Settings } from './settings';
import type { FileStamps } from './stamps';
import type { StoredTensor } from './tensor';

/** The files of a Hugging Face model folder that we read. */
export const FOLDER = {
  config: 'config.json',
  generationConfig: 'generation_config.json',
  tokenizer: 'tokenizer.json',
  tokenizerConfig: 'tokenizer_config.json',
  specialTokens: 'special_tokens_map.json',
  chatTemplate: 'chat_template.jinja',
  modules: 'modules.json',
  pooling: '1_Pooling/config.json',
  transformerModule: 'sentence_bert_config.json',
  sentenceModel: 'config_sentence_transformers.json',
  weights: 'model.safetensors',
  weightIndex: 'model.safetensors.index.json',
  adapterConfig: 'adapter_config.json',
} as const;

export async function requireJson(folder: string, name: string): Promise<Settings> {
  return (await readJson(join(folder, name))) ?? missingFrom(folder, name);
}

/** The names of the folder's weight files, whether or not they are there. */
export async function weightFiles(folder: string): Promise<string[]> {
  const index = existsSync(join(folder, FOLDER.weights)) ? undefined : await readJson(join(folder, FOLDER.weightIndex));
  return index ? shardNames(index) : [FOLDER.weights];
}

export async function readFolderTensors(folder: string, stamps?: FileStamps): Promise<StoredTensor[]> {
  const tensors: StoredTensor[][] = [];
  for (const name of await weightFiles(folder)) {
    await stamps?.note(join(folder, name));
    if (!existsSync(join(folder, name))) missingFrom(folder, name);
    tensors.push(await readSafetensors(join(folder, name)));
  }
  return tensors.flat();
}

function missingFrom(folder: string, name: string): never {
  return existsSync(join(folder, FOLDER.adapterConfig)) ? refuseAdapter(folder) : missing(folder, name);
}

export function missing(model: string, name: string): never {
  throw new TokenstepError(
    'MODEL_NOT_FOUND',
    `${model} has no ${clipped(name)}: a model needs ${FOLDER.config}, ${FOLDER.tokenizer} and safetensors weights, or else give a .gguf file.`,
  );
}
