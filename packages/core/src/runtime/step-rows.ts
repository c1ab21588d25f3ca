import type { ModelInfo } from '../contract/model';
import type { ReductionOptions, Reductions } from '../contract/reductions';
import type { StepOptions } from '../contract/sequence';
import { checkChoice, invalidArgument, TokenstepError } from '../errors';
import { checkOptionNames } from '../option-names';
import { finishReductions, REDUCTION_OPTIONS, scanRequest } from '../numerics/reduce';
import { checkLayer } from './adaptation';
import { hiddenStateName, type EngineEntry, type RowRequest, type RowResult } from './engine';

/** What a sequence keeps of one row. */
export interface Row {
  readonly logits?: Float32Array;
  readonly reductions?: Reductions;
  readonly buffers?: RowResult['buffers'];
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
export function requestRows(rows: number, options: StepOptions, info: ModelInfo, entry?: EngineEntry): RowRequest[] {
  const { logits = 'last', reductions, hidden } = options;
  if (reductions) checkOptionNames('reductions', reductions, { ...REDUCTION_OPTIONS, rows: true });
  const reduced = reductions ? (reductions.rows ?? 'last') : 'none';
  checkChoice('logits', logits, ['last', 'all', 'none']);
  if (reductions) checkChoice('reductions.rows', reduced, ['last', 'all']);
  const scan = reductions && scanRequest(reductions, info.vocabSize);
  const buffers = hidden === undefined ? undefined : hiddenStateNames(hidden, info, entry);
  const withHidden = hidden ? (hidden.rows ?? 'last') : 'none';
  const counts = { none: 0, last: 1, all: rows };
  const count = Math.max(counts[logits], counts[reduced], counts[withHidden]);
  return Array.from({ length: count }, (_, index) => ({
    logits: count - index <= counts[logits],
    scan: count - index <= counts[reduced] ? scan : undefined,
    buffers: count - index <= counts[withHidden] ? buffers : undefined,
  }));
}

function hiddenStateNames(hidden: NonNullable<StepOptions['hidden']>, info: ModelInfo, entry?: EngineEntry): string[] {
  checkOptionNames('hidden', hidden, { layers: true, rows: true });
  checkChoice('hidden.rows', hidden.rows ?? 'last', ['last', 'all']);
  const given: unknown = hidden.layers;
  if (!Array.isArray(given)) throw invalidArgument('hidden.layers', 'an array of layers, such as [0, 12]', given);
  if (!Object.hasOwn(entry?.snapshots ?? {}, hiddenStateName(0))) {
    const problem = 'This model, its backend or its prediction head gives no hidden states';
    throw new TokenstepError('UNSUPPORTED_MODEL', `${problem}: step without the option hidden.`);
  }
  return [...new Set(hidden.layers)].map((layer) => hiddenStateName(checkLayer('hidden.layers', layer, info)));
}

/** Every row of a step of `rows`, from the results for its last ones. */
export function collectRows(rows: number, results: readonly RowResult[], options: ReductionOptions): Row[] {
  const computed = results.map(({ logits, scan, buffers }) => ({
    logits,
    buffers,
    reductions: scan && finishReductions(scan, options),
  }));
  return new Array<Row>(rows - results.length).fill({}).concat(computed);
}
