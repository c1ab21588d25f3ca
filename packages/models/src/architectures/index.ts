import { TokenstepError } from '@tokenstep/core';
import { unsupportedModel } from '../errors';
import type { Checkpoint } from '../files/checkpoint';
import { buffersOf } from '../plan/operation-fields';
import { bdh } from './bdh';
import { bert } from './bert';
import type { Architecture, ArchitectureOptions, Blueprint } from './blueprint';
import { gemma3 } from './gemma3';
import { gpt2 } from './gpt2';
import { llama } from './llama';
import { mistral } from './mistral';
import { withRotatedWeights } from './parts/rotated-weights';
import { phi3 } from './phi3';
import { qwen2 } from './qwen2';
import { qwen3, qwen3moe } from './qwen3';
import { qwen35, qwen35moe } from './qwen35';
import { registered } from './registry';
import { smollm3 } from './smollm3';
import { xlmRoberta } from './xlm-roberta';

/** By GGUF's name, and then by config.json's where that differs. */
const BUILT_IN = new Map<string, Architecture>(
  Object.entries({
    bdh,
    bert,
    gemma3,
    gpt2,
    llama,
    mistral,
    phi3,
    qwen2,
    qwen3,
    qwen3moe,
    qwen35,
    qwen35moe,
    smollm3,
    gemma3_text: gemma3,
    qwen3_moe: qwen3moe,
    qwen3_5: qwen35,
    qwen3_5_text: qwen35,
    qwen3_5_moe: qwen35moe,
    qwen3_5_moe_text: qwen35moe,
    'xlm-roberta': xlmRoberta,
  }),
);

/** The architecture that a GGUF file or a config.json names. */
export function findArchitecture(path: string, name: string): Architecture {
  const architecture = registered.get(name) ?? BUILT_IN.get(name);
  if (architecture) return architecture;
  const known = new Set([...BUILT_IN.keys(), ...registered.keys()]);
  const remedy = `use one of ${[...known].sort().join(', ')}, or add it with registerArchitecture`;
  throw unsupportedModel(path, `the architecture '${name}'`, remedy);
}

export async function drawBlueprint(checkpoint: Checkpoint, options: ArchitectureOptions): Promise<Blueprint> {
  const blueprint = await findArchitecture(checkpoint.path, checkpoint.architecture)(checkpoint, options);
  checkpoint.checkAllUsed();
  if (options.mtp && !blueprint.mtp) {
    throw new TokenstepError(
      'UNSUPPORTED_MODEL',
      `${checkpoint.path} has no multi-token prediction head: load it without mtp, or use a Qwen3.5 file that keeps its head.`,
    );
  }
  return withRotatedWeights(checkpoint.isBare ? withoutHead(blueprint) : blueprint, checkpoint);
}

/** Cuts off the product that gives the logits. */
function withoutHead(blueprint: Blueprint): Blueprint {
  const operations = blueprint.operations.filter((operation) => !buffersOf(operation).written.includes('logits'));
  return { ...blueprint, operations, head: 'none', mtp: undefined };
}
