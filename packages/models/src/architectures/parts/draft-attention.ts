import type { Attention } from '../../plan/operations';
import { buffersOf } from '../../plan/operation-fields';
import type { Operations } from '../blueprint';

/** One attention of a draft head, as each of its two uses runs it. */
export interface DraftAttention {
  /** For the model's rows: it only stores their keys and values. */
  readonly fill: Operations;
  /** For the rows of a draft: all of it, on the same KV cache. */
  readonly draft: Operations;
}

/** Makes both from what `attention` gave. */
export function draftAttention(
  operations: Operations,
  settings: Pick<Attention, 'skipsFirst' | 'seesBlock'> & { readonly cache: string },
): DraftAttention {
  const fill: Operations = [];
  for (const operation of operations) {
    if (operation.op === 'attention') {
      // Nothing reads the queries, so the keys stand in for them.
      fill.push({ ...operation, cache: settings.cache, query: operation.key ?? operation.query, output: undefined });
      break;
    }
    if (operation.op === 'matmul')
      fill.push({ ...operation, products: operation.products.filter(({ output }) => output !== 'query') });
    else if (!buffersOf(operation).written.includes('query')) fill.push(operation);
  }
  return { fill, draft: operations.map((each) => (each.op === 'attention' ? { ...each, ...settings } : each)) };
}
