import type { DraftHeadInfo } from '@tokenstep/core';
import type { WrittenOperation } from './hidden-states';
import { buffersOf, mapOperation } from './operation-fields';
import type { Operation } from './operations';
import type { EntryDraft } from './plan';
import type { WeightSource } from './weights';

/**
 * A drafter that was trained apart from its model, and reads the model's hidden states. Its buffers, caches and rope
 * tables are its own, whatever it calls them, but for the buffer `logits`.
 */
export interface DraftHead {
  /** What users are told of it. */
  readonly info: DraftHeadInfo;
  /** The hidden states that it reads. The buffer `features` has them end to end, in this order. */
  readonly layers: readonly number[];
  /** What runs on `features` for each row of the model, to fill the head's caches. */
  readonly fill: readonly Operation<WeightSource>[];
  /** What runs for the rows of a draft. The last operation writes their logits. */
  readonly draft: readonly Operation<WeightSource>[];
  /** The angles of its ropes, as in a plan. */
  readonly ropeTables: readonly (readonly number[])[];
  /** The token of each of its logits, if it has fewer than the model. */
  readonly vocabulary?: readonly number[];
}

/** A model with a head, before its weights are numbered. */
export interface Attached {
  /** The model's operations, which now also fill the head's caches. So those are right after any rewind, fork or reuse. */
  readonly main: readonly WrittenOperation[];
  /** The entry `mtp`. */
  readonly entry: Omit<EntryDraft, 'operations'> & { readonly operations: readonly Operation<WeightSource>[] };
}

const own = (name: string): string => (name === 'logits' ? name : `head.${name}`);

/** The buffer that keeps a copy of a hidden state for a draft head. */
export const copyOf = (layer: number): string => own(`layer ${layer}`);

/** Whether an operation of `main` is there only for a draft head. */
export function servesDraftHead(operation: Operation): boolean {
  const { read, written } = buffersOf(operation);
  return [...read, ...written].some((buffer) => buffer.startsWith(own('')));
}

/** @param firstRopeTable - Where the head's rope tables begin among the plan's. */
export function attachDraftHead(model: readonly WrittenOperation[], head: DraftHead, firstRopeTable: number): Attached {
  const renamed = (operation: Operation<WeightSource>): Operation<WeightSource> =>
    mapOperation(operation, ({ field, value }) => {
      if (field.type === 'ropeTable') return firstRopeTable + (value as number);
      return field.type === 'buffer' || field.type === 'name' ? own(value as string) : value;
    }) as unknown as Operation<WeightSource>;

  const main: WrittenOperation[] = [];
  const deepest = Math.max(...head.layers);
  let layer = -1;
  for (const operation of model) {
    main.push(operation);
    if (!operation.endsLayer) continue;
    layer++;
    if (head.layers.includes(layer)) main.push({ op: 'concat', inputs: ['hidden'], output: copyOf(layer) });
    if (layer !== deepest) continue;
    main.push({ op: 'concat', inputs: head.layers.map(copyOf), output: own('features') }, ...head.fill.map(renamed));
  }

  const operations = head.draft.map(renamed);
  const [output] = buffersOf(operations[operations.length - 1]).written;
  return { main, entry: { operations, output, vocabulary: head.vocabulary } };
}
