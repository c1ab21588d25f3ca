import { FINAL_STATE, hiddenStateName } from '@tokenstep/core/authoring';
import { buffersOf, definitionOf } from './operation-fields';
import type { Operation } from './operations';
import type { EntryDraft, Plan, PlanDraft } from './plan';
import type { WeightSource } from './weights';

/** The buffer that holds the residual stream. */
const HIDDEN = 'hidden';

/** An operation as an architecture writes it, with tensors where a plan has numbers. */
export type WrittenOperation = Operation<WeightSource> & {
  /** Whether the buffer `hidden` is a hidden state after it. {@link asLayer} sets this. */
  readonly endsLayer?: boolean;
};

/**
 * Marks some operations as the embeddings or as one layer. After them the buffer `hidden` is one of the model's hidden
 * states, which users can read and steer.
 */
export function asLayer(operations: readonly WrittenOperation[]): WrittenOperation[] {
  return operations.map((operation, index) =>
    index === operations.length - 1 ? { ...operation, endsLayer: true } : operation,
  );
}

/** A snapshot of each hidden state, given how many operations come before each, and one of the state that is pooled. */
export function hiddenSnapshots(
  operations: readonly Operation[],
  layerEnds: readonly number[],
): EntryDraft['snapshots'] {
  const end = layerEnds.at(-1);
  if (end === undefined) return {};
  const next = operations.at(end);
  const hasFinalNorm = next?.op === 'norm' && next.output !== 'logits';
  return {
    ...Object.fromEntries(layerEnds.map((after, layer) => [hiddenStateName(layer), { buffer: HIDDEN, after }])),
    [FINAL_STATE]: hasFinalNorm ? { buffer: next.output, after: end + 1 } : { buffer: HIDDEN, after: end },
  };
}

/** The entry that runs what follows the last layer on a hidden state, unless that needs anything else. */
export function lensEntry(operations: readonly Operation[], hiddenSize: number): PlanDraft['entries'] {
  const known = new Set([HIDDEN]);
  for (const operation of operations) {
    const { read, written, addedTo } = buffersOf(operation);
    const needsMore = [...read, ...addedTo].some((buffer) => !known.has(buffer));
    if (needsMore || definitionOf(operation.op).keeps || ['embed', 'ngram', 'phrase', 'rope'].includes(operation.op))
      return {};
    for (const buffer of written) known.add(buffer);
  }
  return known.has('logits') ? { lens: { inputs: { [HIDDEN]: hiddenSize }, operations, output: 'logits' } } : {};
}

export function hiddenSizes({ entries, buffers }: Plan): { layers: number; hiddenSize: number } {
  let states = 0;
  while (Object.hasOwn(entries.main.snapshots, hiddenStateName(states))) states++;
  return states > 0 ? { layers: states - 1, hiddenSize: buffers[HIDDEN] } : { layers: 0, hiddenSize: 0 };
}
