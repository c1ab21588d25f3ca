import type { Checkpoint } from '../files/checkpoint';
import { byteSize, elementCount } from '../files/tensor';
import type { Hadamard, Matmul } from '../plan/operations';
import type { Plan } from '../plan/plan';
import type { Weight } from '../plan/weights';
import { ggufModuleName } from './gguf-names';

/** All that reading an adapter needs to know of the model. It is small, since it lives as long as the model. */
export interface BaseModel {
  readonly kind: 'gguf' | 'folder';
  readonly architecture: string;
  readonly plan: Plan;
  readonly targets: readonly Target[];
}

/** A matrix of the plan that an adapter may change. One tensor of a file may be cut into several. */
export interface Target {
  /** Its index in the plan. */
  readonly weight: number;
  /** What GGUF calls its tensor, without `.weight`. */
  readonly module: string;
  /** How many outputs the whole tensor has. */
  readonly outputs: number;
  /** Where each of its equal runs of outputs begins among those. */
  readonly firstOutputs: readonly number[];
  /** What the plan does to its input first, if its weights are stored in a rotated basis. */
  readonly rotation?: Hadamard;
}

export function baseModelOf(checkpoint: Checkpoint, plan: Plan): BaseModel {
  const targets = new Map<number, Target>();
  for (const { operations } of Object.values(plan.entries)) {
    let rotation: Hadamard | undefined;
    for (const operation of operations) {
      if (operation.op === 'hadamard') rotation = operation;
      if (operation.op !== 'matmul' || (operation.slabs ?? 1) > 1) continue;
      const isRotated = rotation?.signed === 'before' && rotation.output === operation.input;
      for (const target of targetsOf(operation, checkpoint, plan))
        targets.set(target.weight, { ...target, rotation: isRotated ? rotation : undefined });
    }
  }
  return { kind: checkpoint.kind, architecture: checkpoint.architecture, plan, targets: [...targets.values()] };
}

function targetsOf({ products }: Matmul, checkpoint: Checkpoint, { weights }: Plan): Target[] {
  return products.flatMap(({ weight, gate, output }) =>
    [weight, gate ?? []].flat().flatMap((index): Target | [] => {
      const { name, path, columns } = weights[index];
      // A draft head's matrix may have the name of one of the model's.
      if (!checkpoint.has(name) || checkpoint.stored(name).path !== path) return [];
      const { offset, shape } = checkpoint.stored(name);
      // A tied output matrix has the token table's name, and an adapter calls it by its own.
      const module = output === 'logits' ? 'output' : ggufModuleName(name.replace(/\.weight$/, ''));
      return {
        weight: index,
        module,
        outputs: elementCount(shape) / columns,
        firstOutputs: firstOutputs(weights[index], offset),
      };
    }),
  );
}

function firstOutputs(weight: Weight, tensorOffset: number): number[] {
  const outputBytes = byteSize(weight.format, weight.columnStride ? 1 : weight.columns);
  return (weight.parts ?? [weight]).map(({ offset }) => (offset - tensorOffset) / outputBytes);
}
