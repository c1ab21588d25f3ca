import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { draftHeadKind } from '../draft-heads/kind';
import { unreadable } from '../errors';
import { asWholeDecoder, isBareDecoder } from './bare-decoder';
import { Checkpoint } from './checkpoint';
import { FOLDER, readFolderTensors, requireJson } from './folder';
import { readGguf } from './gguf';
import { checkGgufIsModel } from './impostors';
import { Settings } from './settings';
import type { FileStamps } from './stamps';
import type { StoredTensor } from './tensor';

/** The headers of a GGUF file or of a Hugging Face folder. Every file of the model is noted in `stamps`. */
export async function readCheckpoint(path: string, stamps: FileStamps): Promise<Checkpoint> {
  const stats = await stat(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  if (stats.isDirectory()) {
    for (const name of Object.values(FOLDER)) await stamps.note(join(path, name));
    const config = textSettings(await requireJson(path, FOLDER.config));
    if (draftHeadKind(config)) {
      const remedy = 'load the model that it was trained for, and give this as its draftHead or --draft';
      throw new TokenstepError('UNSUPPORTED_MODEL', `${path} is a draft head, and not a model: ${remedy}.`);
    }
    config.allowOnly('quantization_config');
    const tensors = (await readFolderTensors(path, stamps)).map(textTensor);
    if (isBareDecoder(tensors)) return new Checkpoint('folder', path, ...asWholeDecoder(config, tensors), true);
    return new Checkpoint('folder', path, config, tensors);
  }
  const { metadata, tensors } = await readGguf(path, stamps);
  checkGgufIsModel(metadata);
  return new Checkpoint('gguf', path, metadata, tensors);
}

/**
 * A multimodal folder nests its text model's settings. The outer ones win, since they name the architecture and say
 * whether the weights are tied.
 */
function textSettings(config: Settings): Settings {
  const outer = Object.entries(config.values).filter(([key]) => config.has(key));
  return config.has('text_config')
    ? new Settings(config.path, { ...config.section('text_config').values, ...Object.fromEntries(outer) })
    : config;
}

/** It also puts a prefix on the text model's tensors. */
function textTensor(tensor: StoredTensor): StoredTensor {
  return { ...tensor, name: tensor.name.replace(/^(model\.)?language_model\./, '$1') };
}
