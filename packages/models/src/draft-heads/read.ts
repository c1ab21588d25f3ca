import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Blueprint } from '../architectures/blueprint';
import { dflash } from '../architectures/dflash';
import { eagle3 } from '../architectures/eagle3';
import { DraftTarget } from '../architectures/parts/draft-target';
import { unsupportedModel } from '../errors';
import { Checkpoint } from '../files/checkpoint';
import { FOLDER, readFolderTensors } from '../files/folder';
import { isText, Settings } from '../files/settings';
import type { FileStamps } from '../files/stamps';
import type { StoredTensor } from '../files/tensor';
import { readTorchFile } from '../files/torch';
import type { DraftHead } from '../plan/draft-head';
import { TORCH_WEIGHTS, type FoundHead } from './find';

const ARCHITECTURES = { eagle3, dflash };

/** Reads a head's headers, and fits it to a model. Its files are noted in `stamps`. */
export async function readDraftHead(found: FoundHead, model: Blueprint, stamps: FileStamps): Promise<DraftHead> {
  const { path, config, kind } = found;
  // speculators nests the settings of the layers.
  const values = { ...config.section('transformer_layer_config').values, ...config.values, model_type: kind };
  const settings = new Settings(config.path, values);
  refuseVariants(path, settings);
  const checkpoint = new Checkpoint('folder', path, settings, await readTensors(path, stamps));
  const head = await ARCHITECTURES[kind](checkpoint, new DraftTarget(checkpoint, model));
  checkpoint.checkAllUsed();
  return head;
}

async function readTensors(folder: string, stamps: FileStamps): Promise<StoredTensor[]> {
  if ([FOLDER.weights, FOLDER.weightIndex].some((name) => existsSync(join(folder, name))))
    return readFolderTensors(folder, stamps);
  await stamps.note(join(folder, TORCH_WEIGHTS));
  return readTorchFile(join(folder, TORCH_WEIGHTS));
}

/** What neither kind of head may have. */
function refuseVariants(folder: string, settings: Settings): void {
  settings.allowOnly('quantization_config');
  settings.allowOnly('speculators_model_type', 'eagle3');
  const variant = settings.list('architectures', isText, []).find((name) => /PEagle|Eagle4/.test(name));
  if (variant !== undefined) throw unsupportedModel(folder, `the architecture ${variant}`, 'use a plain EAGLE-3 head');
  if (existsSync(join(folder, 'mask_embedding.pt')))
    throw unsupportedModel(folder, 'a mask_embedding.pt', "use a head whose mask is a row of the model's token table");

  const otherKind = settings.list('layer_types', isText, []).find((kind) => kind !== 'full_attention');
  if (otherKind !== undefined)
    throw unsupportedModel(folder, `${otherKind} in layer_types`, 'use a head whose layers all have full_attention');
  if (settings.flag('use_sliding_window', !settings.has('layer_types'))) settings.allowOnly('sliding_window');
}
