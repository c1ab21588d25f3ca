import { unsupportedModel } from '../errors';
import type { Checkpoint } from '../files/checkpoint';
import type { Architecture, Blueprint } from './blueprint';
import { gpt2 } from './gpt2';
import { llama } from './llama';
import { qwen2 } from './qwen2';
import { qwen3 } from './qwen3';

const ARCHITECTURES = new Map<string, Architecture>(Object.entries({ gpt2, llama, qwen2, qwen3 }));

/** The architecture that a GGUF file or a config.json names. */
export function findArchitecture(path: string, name: string): Architecture {
  const architecture = ARCHITECTURES.get(name);
  if (architecture) return architecture;
  throw unsupportedModel(path, `the architecture '${name}'`, `use one of ${[...ARCHITECTURES.keys()].join(', ')}`);
}

export async function drawBlueprint(checkpoint: Checkpoint): Promise<Blueprint> {
  const blueprint = await findArchitecture(checkpoint.path, checkpoint.architecture)(checkpoint);
  checkpoint.checkAllUsed();
  return blueprint;
}
