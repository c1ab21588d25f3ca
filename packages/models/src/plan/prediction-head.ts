import { invalidArgument } from '@tokenstep/core/authoring';
import { buffersOf } from './operation-fields';
import type { Operation } from './operations';
import type { PlanDraft } from './plan';

/**
 * A multi-token prediction head. Its row at position `p` has the token at `p` and the hidden state from `p - 1`, or
 * zeros at position 0, and predicts the token at `p + 1`.
 */
export interface PredictionHead<W = number> {
  /** The buffer in which the model leaves its hidden state. The head writes its own there, after its attention. */
  readonly hidden: string;
  /** The buffer in which the head finds the hidden state of the row before. */
  readonly input: string;
  /** They have one attention, with any indexer, and no recurrence, and end by writing the buffer `logits`. */
  readonly operations: readonly Operation<W>[];
}

/**
 * `main` also runs the head as far as storing its keys and values, so the head's cache is always in step with the
 * model's. `mtp` runs all of it on one row, and keeps its hidden state for the next draft.
 */
export function entriesWithHead(
  model: readonly Operation[],
  { hidden, input, operations: written }: PredictionHead,
): PlanDraft['entries'] {
  /** How many operations there are up to the last that writes the hidden state. */
  const hiddenEnd = (list: readonly Operation[]): number =>
    list.findLastIndex((operation) => buffersOf(operation).written.includes(hidden)) + 1;
  const operations = written.map((each) => (each.op === 'indexer' ? { ...each, cache: 'mtp index' } : each));
  const attention = operations.find((operation) => operation.op === 'attention');
  const beforeAttention = operations.slice(0, attention && operations.indexOf(attention));
  if (!attention || hiddenEnd(beforeAttention) > 0 || hiddenEnd(operations) === 0) {
    throw invalidArgument('mtp.hidden', 'a buffer that the head writes after its attention, and not before', hidden);
  }

  const sharedAttention = { ...attention, cache: 'mtp' };
  const storeHeadKeys: Operation[] = [
    { op: 'delay', input: hidden, output: input },
    ...beforeAttention.map((each) => (each.op === 'indexer' ? { ...each, output: undefined } : each)),
    { ...sharedAttention, blocks: undefined, output: undefined },
  ];
  const head = operations.with(beforeAttention.length, sharedAttention);
  const draft: Operation[] = [
    { op: 'delay', output: input },
    ...head.toSpliced(hiddenEnd(head), 0, { op: 'delay', input: hidden }),
  ];
  return {
    main: { operations: model.toSpliced(hiddenEnd(model), 0, ...storeHeadKeys), output: 'logits' },
    mtp: { operations: draft, output: 'logits' },
  };
}
