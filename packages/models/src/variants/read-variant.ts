import { stat } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { hiddenStateName, type Adaptation } from '@tokenstep/core/authoring';
import { clipped } from '../errors';
import { hiddenSizes } from '../plan/hidden-states';
import type { Snapshot } from '../plan/plan';
import { resolveFiles } from '../resolve';
import { unsupportedChange, type Adapter } from './adapter';
import { openGgufAdapter, readControlVector } from './gguf-adapter';
import { readLowRank, type LowRankChange, type ScaledAdapter } from './low-rank';
import { openPeftAdapter, PEFT_FILES } from './peft';
import type { BaseModel } from './targets';

/** Some of what makes a variant, in a plan's terms. */
export interface VariantChanges {
  /** Each adds `up (scale * (down x))` to a matrix's sums, before any bias, gate or activation. */
  readonly lowRanks: readonly LowRankChange[];
  /** Each adds a vector to a buffer of `main`, before any snapshot at that point. */
  readonly steerings: readonly Steering[];
}

/** A vector that is added to a hidden state. */
export interface Steering extends Snapshot {
  /** The number of the hidden state. */
  readonly layer: number;
  /** The sum of all that steers it. */
  readonly vector: Float32Array;
}

/** Gives the changes of a variant one at a time. Every file is opened and checked before the first. */
export type VariantReader = (adaptation: Adaptation, signal?: AbortSignal) => AsyncIterable<VariantChanges>;

export function variantReader(base: BaseModel): VariantReader {
  return async function* (adaptation, signal) {
    const adapters: ScaledAdapter[] = [];
    for (const { source, scale } of adaptation.loras) {
      const adapter = await openAdapter(source, signal);
      checkFits(base, adapter);
      adapters.push({ adapter, scale });
    }
    for (const steering of await readSteerings(base, adaptation, signal)) yield { lowRanks: [], steerings: [steering] };
    for (const target of base.targets) {
      const change = await readLowRank(base, target, adapters);
      if (change) yield { lowRanks: [change], steerings: [] };
    }
  };
}

async function openAdapter(source: string, signal?: AbortSignal): Promise<Adapter> {
  const path = await resolveFiles(source, { signal }, PEFT_FILES);
  const stats = await stat(path).catch((cause: unknown) => {
    const remedy = 'an adapter is a PEFT folder, a .gguf file, or hf:owner/repo';
    throw new TokenstepError('MODEL_NOT_FOUND', `${path} does not exist, or cannot be read: ${remedy}.`, { cause });
  });
  if (stats.isDirectory()) return openPeftAdapter(path);
  // Either of a folder's files stands for the folder.
  return PEFT_FILES.some((name) => name === basename(path)) ? openPeftAdapter(dirname(path)) : openGgufAdapter(path);
}

function checkFits({ architecture, plan, targets }: BaseModel, adapter: Adapter): void {
  const { path, pairs } = adapter;
  if (pairs.size === 0) throw anotherModel(path, 'changes no matrix of a text model');
  if (adapter.architecture !== undefined && familyOf(adapter.architecture) !== familyOf(architecture))
    throw anotherModel(path, `is for ${adapter.architecture}, and this model is ${architecture}`);
  const byModule = new Map(targets.map((target) => [target.module, target]));
  for (const [module, { down, up }] of pairs) {
    const target = byModule.get(module);
    if (!target && /token_embd|position_embd|_exps|\.experts\./.test(module))
      throw unsupportedChange(path, `a change to a table or to routed experts (${down.name})`);
    // A prediction head that was not loaded changes no logit.
    if (!target && module.startsWith('mtp.')) continue;
    if (!target) throw anotherModel(path, `has ${down.name}, for a matrix that this model lacks`);
    const [given, wanted] = [
      `${up.shape[0]} x ${down.shape[1]}`,
      `${target.outputs} x ${plan.weights[target.weight].columns}`,
    ];
    if (given !== wanted)
      throw anotherModel(path, `has ${down.name}, for a matrix of ${given} where this model's is ${wanted}`);
  }
}

/** The same for a family's names in GGUF and in config.json. */
function familyOf(architecture: string): string {
  return architecture === 'mistral' ? 'llama' : architecture.replace(/_text$|_/g, '');
}

async function readSteerings({ plan }: BaseModel, adaptation: Adaptation, signal?: AbortSignal): Promise<Steering[]> {
  const { layers, hiddenSize } = hiddenSizes(plan);
  const vectors = [...adaptation.vectors];
  for (const { source, scale, layers: wanted } of adaptation.controlVectors) {
    const path = await resolveFiles(source, { signal }, []);
    for (const [layer, vector] of await readControlVector(path)) {
      // llama.cpp takes a direction for one layer past the last, and never applies it.
      if (vector.length !== hiddenSize || layer > layers + 1)
        throw anotherModel(
          path,
          `has ${vector.length} elements for layer ${layer}, and this model ${hiddenSize} for ${layers} layers`,
        );
      if (layer <= layers && (wanted?.includes(layer) ?? true)) vectors.push({ layer, vector, scale });
    }
  }
  if (hiddenSize === 0 && vectors.length > 0)
    throw new TokenstepError('UNSUPPORTED_MODEL', 'This model has no hidden states to steer: use another.');

  const sums = new Map<number, Float32Array>();
  for (const { layer, vector, scale } of vectors) {
    const before = sums.get(layer) ?? new Float32Array(hiddenSize);
    sums.set(
      layer,
      before.map((value, index) => value + scale * vector[index]),
    );
  }
  return [...sums].map(([layer, vector]) => {
    if (vector.every(Number.isFinite)) return { ...plan.entries.main.snapshots[hiddenStateName(layer)], layer, vector };
    throw new TokenstepError('INVALID_ARGUMENT', `The steering of layer ${layer} is too large: lower its scale.`);
  });
}

function anotherModel(path: string, problem: string): TokenstepError {
  return new TokenstepError('MODEL_MISMATCH', `${path} ${clipped(problem)}: load the model that it was made for.`);
}
