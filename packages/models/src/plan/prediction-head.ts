import { invalidArgument } from '@tokenstep/core/authoring';
import type { Operation, Plan } from './plan';

/**
 * A multi-token prediction head. Its row at position `p` has the token at `p` and the hidden state from `p - 1`, or
 * zeros at position 0, and predicts the token at `p + 1`.
 */
export interface PredictionHead<W = number> {
  /** The buffer in which the model leaves its hidden state. The head writes its own there, after its attention. */
  readonly hidden: string;
  /** The buffer in which the head finds the hidden state of the row before. */
  readonly input: string;
  /** They have one attention and no recurrence, and end by writing the buffer `logits`. */
  readonly operations: readonly Operation<W>[];
}

/**
 * `main` also runs the head as far as storing its keys and values, so the head's cache is always in step with the
 * model's. `mtp` runs all of it on one row, and keeps its hidden state for the next draft.
 */
export function entriesWithHead(
  model: readonly Operation[],
  { hidden, input, operations }: PredictionHead,
): Plan['entries'] {
  const afterHidden = (list: readonly Operation[]): number =>
    list.findLastIndex((operation) => outputsOf(operation).includes(hidden)) + 1;
  const attention = operations.find((operation) => operation.op === 'attention');
  const before = operations.slice(0, attention && operations.indexOf(attention));
  if (!attention || afterHidden(before) > 0 || afterHidden(operations) === 0) {
    throw invalidArgument('mtp.hidden', 'a buffer that the head writes after its attention, and not before', hidden);
  }
  const cached = { ...attention, cache: 'mtp' };
  const head = operations.with(before.length, cached);
  const inStep: Operation[] = [
    { op: 'delay', input: hidden, output: input },
    ...before,
    { ...cached, storeOnly: true },
  ];
  const draft = head.toSpliced(afterHidden(head), 0, { op: 'delay', input: hidden });
  return {
    main: { operations: model.toSpliced(afterHidden(model), 0, ...inStep), output: 'logits' },
    mtp: { operations: [{ op: 'delay', output: input }, ...draft], output: 'logits' },
  };
}

function outputsOf(operation: Operation): (string | undefined)[] {
  if (operation.op === 'matmul') return operation.products.map(({ output }) => output);
  return [operation.op === 'rope' ? operation.buffer : operation.output];
}
