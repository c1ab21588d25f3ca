import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { TokenstepError, type DraftHeadInfo, type LoadOptions } from '@tokenstep/core';
import { checkOptionNames } from '@tokenstep/core/authoring';
import { FOLDER } from '../files/folder';
import { readGguf } from '../files/gguf';
import { readJson } from '../files/json';
import { isText, type Settings } from '../files/settings';
import { parseReference } from '../hub/reference';
import { resolveFiles } from '../resolve';
import { draftHeadKind } from './kind';
import { isSeparateHead } from './separate';

type Options = Pick<LoadOptions, 'signal' | 'onProgress'>;

/** EAGLE's authors publish their heads in this file, and have no safetensors. */
export const TORCH_WEIGHTS = 'pytorch_model.bin';

/** The folder of a draft head, and what its config.json says. */
export interface FoundHead {
  readonly path: string;
  readonly config: Settings;
  readonly kind: DraftHeadInfo['kind'];
}

/**
 * Whether a source is a head for the load option `draftHead`, and not a whole model. Of a folder on the hub it
 * downloads only config.json, and a GGUF file it downloads whole.
 */
export async function isDraftHead(source: string, options: Options = {}): Promise<boolean> {
  checkOptionNames('isDraftHead', options, { signal: true, onProgress: true });
  const found = findSeparateHead(source, options).then(async (path) => path ?? findConfig(source, options));
  return (await found.catch(unlessNotFound)) !== undefined;
}

/** The local path of a source, if it is a GGUF file that has a prediction head and no model. */
export async function findSeparateHead(source: string, options: Options): Promise<string | undefined> {
  if (!isText(source) || !/\.gguf$/i.test(parseReference(source)?.file ?? source)) return undefined;
  const path = await resolveFiles(source, options);
  return isSeparateHead(await readGguf(path)) ? path : undefined;
}

/** Downloads the head if it is on the hub. */
export async function findDraftHead(source: string, options: Options): Promise<FoundHead> {
  const found = await findConfig(source, options);
  if (!found) {
    const remedy =
      'give a folder or hf:owner/repo with its config.json, or a GGUF file that has only a prediction head, or use modelDrafter for a whole model';
    throw new TokenstepError('UNSUPPORTED_MODEL', `${source} is not an EAGLE-3 or a DFlash head: ${remedy}.`);
  }
  const isIn = (name: string): boolean => existsSync(join(found.path, name));
  if ([FOLDER.weights, FOLDER.weightIndex, TORCH_WEIGHTS].some(isIn)) return found;
  for (const weights of parseReference(source) ? [FOLDER.weights, TORCH_WEIGHTS] : []) {
    const path = await resolveFiles(source, options, [FOLDER.config, weights]).catch(unlessNotFound);
    // The repository may have changed since its config.json was cached.
    if (path !== undefined) return findDraftHead(path, options);
  }
  const problem = `${source} has no ${FOLDER.weights} or ${TORCH_WEIGHTS} within reach`;
  throw new TokenstepError('MODEL_NOT_FOUND', `${problem}: give a folder that has the head's weights.`);
}

async function findConfig(source: string, options: Options): Promise<FoundHead | undefined> {
  const reference = isText(source) ? parseReference(source) : undefined;
  if (reference?.file !== undefined || reference?.tag !== undefined) return undefined;
  const path = await resolveFiles(source, options, [FOLDER.config]).catch((error: unknown) => {
    throw isNotFound(error) ? missingConfig(source, error) : error;
  });
  if (!existsSync(path)) throw missingConfig(source);
  if (!statSync(path).isDirectory()) return undefined;
  const config = await readJson(join(path, FOLDER.config));
  const kind = config && draftHeadKind(config);
  return kind && { path, config, kind };
}

function missingConfig(source: string, cause?: unknown): TokenstepError {
  const message = `${source} was not found, or has no ${FOLDER.config}: give the folder of a draft head, or hf:owner/repo.`;
  return new TokenstepError('MODEL_NOT_FOUND', message, { cause });
}

function isNotFound(error: unknown): boolean {
  return error instanceof TokenstepError && error.code === 'MODEL_NOT_FOUND';
}

function unlessNotFound(error: unknown): undefined {
  if (isNotFound(error)) return undefined;
  throw error;
}
