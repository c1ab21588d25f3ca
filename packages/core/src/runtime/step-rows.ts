import type { ReductionOptions, Reductions } from '../contract/reductions';
import type { StepOptions } from '../contract/sequence';
import { checkChoice } from '../errors';
import { checkOptionNames } from '../option-names';
import { finishReductions, REDUCTION_OPTIONS, scanRequest } from '../numerics/reduce';
import type { RowRequest, RowResult } from './engine';

/** What a sequence keeps of one row. */
export interface Row {
  readonly logits?: Float32Array;
  readonly reductions?: Reductions;
  /** How many last steps and last committed rows it is among, if it has logits. */
  holders?: number;
}

/** Holds the rows `taken` in place of those `given` up, and recycles the logits that then have no holder. */
export function exchangeRows(
  taken: readonly Row[],
  given: readonly Row[],
  recycle: (logits: Float32Array) => void,
): void {
  for (const row of taken) {
    if (row.logits) row.holders = (row.holders ?? 0) + 1;
  }
  for (const row of given) {
    if (row.logits && row.holders && --row.holders === 0) recycle(row.logits);
  }
}

/** What to ask of an engine for the last rows of a step of `rows`. */
export function requestRows(rows: number, options: StepOptions, vocabSize: number): RowRequest[] {
  const { logits = 'last', reductions } = options;
  if (reductions) checkOptionNames('reductions', reductions, { ...REDUCTION_OPTIONS, rows: true });
  const reduced = reductions ? (reductions.rows ?? 'last') : 'none';
  checkChoice('logits', logits, ['last', 'all', 'none']);
  if (reductions) checkChoice('reductions.rows', reduced, ['last', 'all']);
  const scan = reductions && scanRequest(reductions, vocabSize);
  const counts = { none: 0, last: 1, all: rows };
  const count = Math.max(counts[logits], counts[reduced]);
  return Array.from({ length: count }, (_, index) => ({
    logits: count - index <= counts[logits],
    scan: count - index <= counts[reduced] ? scan : undefined,
  }));
}

/** Every row of a step of `rows`, from the results for its last ones. */
export function collectRows(rows: number, results: readonly RowResult[], options: ReductionOptions): Row[] {
  const computed = results.map(({ logits, scan }) => ({ logits, reductions: scan && finishReductions(scan, options) }));
  return new Array<Row>(rows - results.length).fill({}).concat(computed);
}
