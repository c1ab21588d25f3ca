import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { draftHeadKind } from '../draft-heads/kind';
import { isSeparateHead, withSeparateHead } from '../draft-heads/separate';
import { unreadable } from '../errors';
import { asWholeDecoder, isBareDecoder } from './bare-decoder';
import { checkQuantization, joinFolderScales, joinGgufScales } from './block-scales';
import { Checkpoint } from './checkpoint';
import { FOLDER, readFolderTensors, requireJson } from './folder';
import { readGguf, type GgufFile } from './gguf';
import { checkGgufIsModel } from './impostors';
import type { Files } from './read';
import type { Refusals } from './refusals';
import { Settings } from './settings';
import type { FileStamps } from './stamps';
import type { StoredTensor } from './tensor';

/** The tensors of a multimodal model's other parts, in the folders that do not set its text model apart by a prefix. */
const OTHER_MODALITIES = /^(model\.)?(vision_tower|visual|multi_modal_projector)\./;
const TEXT_PREFIX = /^(model\.)?language_model\./;

/**
 * The headers of a GGUF file or of a Hugging Face folder. Every file of the model is noted in `stamps`.
 *
 * @param separateHead - A GGUF file that has the model's prediction head.
 */
export async function readCheckpoint(
  path: string,
  stamps: FileStamps,
  refusals?: Refusals,
  separateHead?: string,
): Promise<Checkpoint> {
  const stats = await stat(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  if (!stats.isDirectory()) {
    const header = await readGguf(path, stamps);
    return ggufCheckpoint(path, separateHead ? await withSeparateHead(header, separateHead, stamps) : header, refusals);
  }
  if (separateHead)
    throw invalidArgument('draftHead', 'left out for a folder, whose own head `mtp` loads', separateHead);
  for (const name of Object.values(FOLDER)) await stamps.note(join(path, name));
  const config = await readConfig(path, refusals);
  return folderCheckpoint(path, config, await readFolderTensors(path, stamps));
}

export function ggufCheckpoint(
  path: string,
  { metadata, tensors }: Pick<GgufFile, 'metadata' | 'tensors'>,
  refusals?: Refusals,
  files?: Files,
): Checkpoint {
  checkGgufIsModel(metadata);
  if (isSeparateHead({ metadata, tensors })) {
    const remedy = "load the model's own file, and give this as its draftHead or --draft";
    throw new TokenstepError('UNSUPPORTED_MODEL', `${path} has only a prediction head, and no model: ${remedy}.`);
  }
  const settings = new Settings(metadata.path, metadata.values, refusals);
  return new Checkpoint('gguf', path, settings, joinGgufScales(tensors), false, files);
}

export function folderCheckpoint(
  path: string,
  config: Settings,
  stored: readonly StoredTensor[],
  files?: Files,
): Checkpoint {
  const tensors = joinFolderScales(textTensors(stored), config);
  if (isBareDecoder(tensors)) return new Checkpoint('folder', path, ...asWholeDecoder(config, tensors), true, files);
  return new Checkpoint('folder', path, config, tensors, false, files);
}

/** The settings of a folder's text model. */
export async function readConfig(folder: string, refusals?: Refusals): Promise<Settings> {
  const { path, values } = await requireJson(folder, FOLDER.config);
  const config = textSettings(new Settings(path, values, refusals));
  if (draftHeadKind(config)) {
    const remedy = 'load the model that it was trained for, and give this as its draftHead or --draft';
    throw new TokenstepError('UNSUPPORTED_MODEL', `${folder} is a draft head, and not a model: ${remedy}.`);
  }
  checkQuantization(config);
  return config;
}

/**
 * A multimodal folder nests its text model's settings. The outer ones win, since they name the architecture and say
 * whether the weights are tied.
 */
function textSettings(config: Settings): Settings {
  const outer = Object.entries(config.values).filter(([key]) => config.has(key));
  return config.has('text_config')
    ? config.with({ ...config.section('text_config').values, ...Object.fromEntries(outer) })
    : config;
}

/** It also puts a prefix on the text model's tensors, except sometimes on its output matrix and its prediction head. */
function textTensors(tensors: readonly StoredTensor[]): StoredTensor[] {
  const hasPrefix = tensors.some(({ name }) => TEXT_PREFIX.test(name));
  const isOfText = (name: string): boolean =>
    hasPrefix ? TEXT_PREFIX.test(name) || /^(lm_head|mtp)\./.test(name) : !OTHER_MODALITIES.test(name);
  return tensors
    .filter(({ name }) => isOfText(name))
    .map((tensor) => ({ ...tensor, name: tensor.name.replace(TEXT_PREFIX, '$1') }));
}
