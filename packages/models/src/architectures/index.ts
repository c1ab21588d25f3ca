import { TokenstepError } from '@tokenstep/core';
import { unsupportedModel } from '../errors';
import type { Checkpoint } from '../files/checkpoint';
import { isText, type Settings } from '../files/settings';
import { buffersOf } from '../plan/operation-fields';
import { bdh } from './bdh';
import { bert } from './bert';
import type { Architecture, ArchitectureOptions, Blueprint } from './blueprint';
import { deepseek3, glm4moe } from './deepseek3';
import { gemma3 } from './gemma3';
import { gemma4 } from './gemma4';
import { gptOss } from './gpt-oss';
import { gpt2 } from './gpt2';
import { granite } from './granite';
import { lfm2 } from './lfm2';
import { llama } from './llama';
import { ministral3 } from './ministral3';
import { mistral } from './mistral';
import { nemotronH } from './nemotron-h';
import { olmo3 } from './olmo3';
import { withRotatedWeights } from './parts/rotated-weights';
import { withTensorScales } from './parts/tensor-scales';
import { phi3 } from './phi3';
import { qwen2 } from './qwen2';
import { qwen3, qwen3moe } from './qwen3';
import { qwen35, qwen35moe } from './qwen35';
import { qwen4 } from './qwen4';
import { registered } from './registry';
import { smollm3 } from './smollm3';
import { xlmRoberta } from './xlm-roberta';

/** Each family, with its names in GGUF files and then in config.json. */
const FAMILIES: readonly (readonly [Architecture, ...names: string[]])[] = [
  [bdh, 'bdh'],
  [bert, 'bert'],
  [deepseek3, 'deepseek2', 'deepseek_v3', 'kimi_k2', 'glm4_moe_lite'],
  [gemma3, 'gemma3', 'gemma3_text'],
  [gemma4, 'gemma4', 'gemma4_text', 'gemma4_unified_text'],
  [glm4moe, 'glm4moe', 'glm4_moe'],
  [gpt2, 'gpt2'],
  [gptOss, 'gpt-oss', 'gpt_oss'],
  [granite, 'granite', 'granitemoe', 'granitehybrid', 'granitemoeshared', 'granitemoehybrid'],
  [lfm2, 'lfm2', 'lfm2moe', 'lfm2_moe'],
  [llama, 'llama'],
  [ministral3, 'mistral3', 'ministral3'],
  [mistral, 'mistral'],
  [nemotronH, 'nemotron_h', 'nemotron_h_moe'],
  [olmo3, 'olmo2', 'olmo3'],
  [phi3, 'phi3'],
  [qwen2, 'qwen2'],
  [qwen3, 'qwen3'],
  [qwen3moe, 'qwen3moe', 'qwen3_moe'],
  [qwen35, 'qwen35', 'qwen3_5', 'qwen3_5_text'],
  [qwen35moe, 'qwen35moe', 'qwen3next', 'qwen3_5_moe', 'qwen3_5_moe_text', 'qwen3_next'],
  [qwen4, 'qwen4exp', 'qwen4_exp_text', 'qwen4_moe_text', 'qwen4_text'],
  [smollm3, 'smollm3'],
  [xlmRoberta, 'xlm-roberta'],
];
const BUILT_IN = new Map(FAMILIES.flatMap(([family, ...names]) => names.map((name) => [name, family] as const)));

/**
 * The architecture that a GGUF file or a config.json names. Unless the program has added one for a multimodal model as a
 * whole, that is the architecture of its text model.
 */
export function findArchitecture(path: string, name: string, settings: Settings): Architecture {
  const textName = [settings.section('text_config').get('model_type')].find(isText) ?? name;
  const architecture = registered.get(name) ?? registered.get(textName) ?? BUILT_IN.get(textName);
  if (architecture) return architecture;
  const known = new Set([...BUILT_IN.keys(), ...registered.keys()]);
  const remedy = `use one of ${[...known].sort().join(', ')}, or add it with registerArchitecture`;
  const within = textName === name ? '' : ` inside '${name}'`;
  throw unsupportedModel(path, `the architecture '${textName}'${within}`, remedy);
}

export async function drawBlueprint(checkpoint: Checkpoint, options: ArchitectureOptions): Promise<Blueprint> {
  const architecture = findArchitecture(checkpoint.path, checkpoint.architecture, checkpoint.settings);
  const blueprint = withTensorScales(await architecture(checkpoint, options), checkpoint);
  checkpoint.checkAllUsed();
  if (options.mtp && !blueprint.mtp) {
    throw new TokenstepError(
      'UNSUPPORTED_MODEL',
      `${checkpoint.path} has no multi-token prediction head: load it without mtp, or use a file of Qwen3.5, Qwen3-Next or Qwen4 that keeps its head.`,
    );
  }
  return withRotatedWeights(checkpoint.isBare ? withoutHead(blueprint) : blueprint, checkpoint);
}

/** Cuts off the product that gives the logits. */
function withoutHead(blueprint: Blueprint): Blueprint {
  const operations = blueprint.operations.filter((operation) => !buffersOf(operation).written.includes('logits'));
  return { ...blueprint, operations, head: 'none', mtp: undefined };
}
