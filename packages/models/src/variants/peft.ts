import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { invalidModel, unsupportedModel } from '../errors';
import { FOLDER } from '../files/folder';
import { readJson } from '../files/json';
import { readSafetensors } from '../files/safetensors';
import type { Settings } from '../files/settings';
import { withDeadline } from '../tokenizer/deadline';
import { pairUp, unsupportedChange, type Adapter, type LoraPair } from './adapter';
import { ggufModuleName } from './gguf-names';

export const PEFT_FILES = [FOLDER.adapterConfig, 'adapter_model.safetensors'] as const;

/** Each of these, unless it is false or empty, makes an adapter more than a sum of low-rank products. */
const OTHER_METHODS = [
  'use_dora',
  'use_qalora',
  'use_bdlora',
  'lora_bias',
  'modules_to_save',
  'layer_replication',
  'trainable_token_indices',
  'alora_invocation_tokens',
  'target_parameters',
  'arrow_config',
];

const HALF = /^base_model\.model\.(.+)\.lora_([AB])(?:\.default)?\.weight$/;
const VISION = /\.(visual|vision_tower|multi_modal_projector)\./;
/** When the output matrix is adapted, PEFT saves frozen copies of it and of the token table too. */
const FROZEN_COPY = /\.(lm_head\.base_layer|embed_tokens|wte)\.weight$/;

/** Reads the headers of a folder that PEFT's `save_pretrained` wrote. */
export async function openPeftAdapter(path: string): Promise<Adapter> {
  const [configFile, weightFile] = PEFT_FILES.map((name) => join(path, name));
  const config = await readJson(configFile);
  if (!config) {
    const remedy = 'give the folder that PEFT saved, or a GGUF adapter';
    throw new TokenstepError('MODEL_NOT_FOUND', `${path} has no ${FOLDER.adapterConfig}: ${remedy}.`);
  }
  refuseOtherMethods(config);
  if (!existsSync(weightFile) && existsSync(join(path, 'adapter_model.bin')))
    throw unsupportedModel(path, 'adapter_model.bin', 'save it again with a PEFT that writes safetensors');

  const stored = (await readSafetensors(weightFile)).filter(({ name }) => !VISION.test(name));
  const adaptsOutput = stored.some(({ name }) => name.includes('.lm_head.lora_'));
  const tensors = stored.filter(({ name }) => !(adaptsOutput && FROZEN_COPY.test(name)));
  const halves = pairUp(tensors, (name) => {
    const match = HALF.exec(name);
    return match ? [match[1], match[2] === 'A'] : undefined;
  });

  const alphas = alphasOf(config, [...halves.keys()]);
  const isRankStabilised = config.flag('use_rslora', false);
  const pairs = new Map<string, LoraPair>();
  for (const [index, [module, pair]] of [...halves].entries()) {
    // `rank_pattern` needs no reading, since each pair shows its own rank.
    const [rank] = pair.down.shape;
    const scale = alphas[index] / (isRankStabilised ? Math.sqrt(rank) : rank);
    pairs.set(ggufModuleName(module.replace(/^(model\.)?language_model\./, '$1')), { ...pair, scale });
  }
  return { kind: 'folder', path, pairs };
}

function refuseOtherMethods(config: Settings): void {
  const refuse = (key: string): never => {
    throw unsupportedChange(config.path, `${key} = ${JSON.stringify(config.get(key))}`);
  };
  if (config.text('peft_type') !== 'LORA') refuse('peft_type');
  if (config.text('bias', 'none') !== 'none') refuse('bias');
  // These change the base's weights as training begins, unless the adapter was converted to plain LoRA when it was saved.
  const start = config.get('init_lora_weights');
  if (typeof start === 'string' && /^(pissa|olora|corda|loftq|lora_ga)/.test(start)) refuse('init_lora_weights');
  for (const key of OTHER_METHODS) {
    if (!['false', '[]', '{}'].includes(JSON.stringify(config.get(key) ?? false))) refuse(key);
  }
}

/** A module takes the alpha of the first pattern that matches the end of its name, from a dot on. */
function alphasOf(config: Settings, modules: readonly string[]): number[] {
  const usual = config.positive('lora_alpha', 8);
  const patterns = config.section('alpha_pattern');
  const keys = Object.keys(patterns.values);
  const keyOf = (module: string): string | undefined =>
    keys.find((key) => new RegExp(`^(?:.*\\.)?(?:${key})$`).test(module));
  let found: (string | undefined)[];
  try {
    found = withDeadline(config.path, modules.join(), () => modules.map(keyOf));
  } catch (cause) {
    throw invalidModel(config.path, 'has an alpha_pattern that is malformed, or takes too long to match', cause);
  }
  return found.map((key) => (key === undefined ? usual : patterns.positive(key)));
}
