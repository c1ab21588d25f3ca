import type { LoadOptions } from '@tokenstep/core';
import { byteSize, fitsFormat, type WeightFormat } from '../files/tensor';
import { checkPlan } from './check-plan';
import { attachDraftHead, type DraftHead } from './draft-head';
import type { Visit } from './fields';
import { hiddenSizes, hiddenSnapshots, lensEntry, type WrittenOperation } from './hidden-states';
import { buffersOf, malformed, mapOperation } from './operation-fields';
import type { Operation } from './operations';
import type { EntryDraft, Plan, PlanDraft } from './plan';
import { entriesWithHead, type PredictionHead } from './prediction-head';
import type { Weight, WeightSource } from './weights';

/** What a plan is built from. Using one tensor object twice ties the weights. */
export interface PlanOutline {
  /** They end by writing the buffer `logits`, unless `head` is `'none'`. */
  readonly operations: readonly WrittenOperation[];
  /** What the logits are: one for each token, a cross-encoder's one score, or absent. Default: `'tokens'`. */
  readonly head?: 'tokens' | 'score' | 'none';
  /** The buffers that the caller fills, as `tokenTypes` gives them. Default: none. */
  readonly inputs?: EntryDraft['inputs'];
  /** As {@link Plan.ropeTables}. */
  readonly ropeTables?: readonly (readonly number[])[];
  /** A head to load. Its weights are numbered last, so the others have the same numbers without it. */
  readonly mtp?: PredictionHead<WeightSource>;
  /** A head from other files, in place of `mtp`. Its weights are numbered last too. */
  readonly draftHead?: DraftHead;
}

/** Numbers an outline's tensors, chooses their formats, and checks the result. */
export function buildPlan(
  outline: PlanOutline,
  { quantize, contextLength }: Pick<LoadOptions, 'quantize' | 'contextLength'> = {},
): Plan {
  const { mtp, draftHead, head, inputs, ropeTables: modelRopeTables = [] } = outline;
  const attached = draftHead && attachDraftHead(outline.operations, draftHead, modelRopeTables.length);
  const operations = attached?.main ?? outline.operations;
  const ropeTables = draftHead ? [...modelRopeTables, ...draftHead.ropeTables] : modelRopeTables;
  const headOperations = attached ? [...attached.main, ...attached.entry.operations] : (mtp?.operations ?? []);
  const everyOperation = [...outline.operations, ...headOperations];
  const routerScores = everyOperation.flatMap((operation) => (operation.op === 'route' ? operation.input : []));
  const uses = weightUses(everyOperation);
  const weights = [...uses].map(([tensor, use]): Weight => {
    const kind = use.field.type === 'weight' ? use.field.kind : 'matrix';
    if (kind === 'vector') return asVector(tensor);
    const target = quantize && targetFormat(tensor, use, quantize, routerScores);
    return { ...tensor, kind, loadAs: loadedFormat(tensor, target) };
  });

  const indices = new Map<unknown, number>([...uses.keys()].map((tensor, index) => [tensor, index]));
  const numbered = (operation: Operation<WeightSource>): Operation =>
    mapOperation(operation, ({ field, value }) => (field.type === 'weight' ? indices.get(value) : value));
  const main = operations.map(numbered);
  const entries: PlanDraft['entries'] = mtp
    ? entriesWithHead(main, { ...mtp, operations: mtp.operations.map(numbered) })
    : { main: { inputs, ...(head === 'none' ? withoutLogits(main) : { operations: main, output: 'logits' }) } };

  // A head's operations join `main` after the last layer, so they move no hidden state.
  const layerEnds = operations.flatMap(({ endsLayer }, index) => (endsLayer ? index + 1 : []));
  const drafting = attached && { mtp: { ...attached.entry, operations: attached.entry.operations.map(numbered) } };
  const withHidden = {
    ...entries,
    ...drafting,
    main: { ...entries.main, snapshots: hiddenSnapshots(main, layerEnds) },
  };
  const plan = checkPlan({ weights, ropeTables, entries: withHidden }, contextLength);
  if (layerEnds.length === 0) return plan;
  const lens = lensEntry(main.slice(layerEnds.at(-1)), hiddenSizes(plan).hiddenSize);
  return checkPlan({ weights, ropeTables, entries: { ...withHidden, ...lens } }, contextLength);
}

/** The tensors of some operations, each with its first use, in the order in which a plan numbers them. */
export function weightUses(operations: readonly Operation<WeightSource>[]): Map<WeightSource, Visit> {
  const uses = new Map<WeightSource, Visit>();
  for (const operation of operations) {
    mapOperation(operation, (visit) => {
      const { field, key, value } = visit;
      if (field.type !== 'weight') return value;
      if (!(value instanceof Object)) throw malformed(key, value, 'a tensor');
      if (!uses.has(value as WeightSource)) uses.set(value as WeightSource, visit);
      return value;
    });
  }
  return uses;
}

/** An entry must have an output, so a model without logits gets a copy of its last buffer, for which nobody asks. */
function withoutLogits(operations: readonly Operation[]): EntryDraft {
  const last = operations.slice(-1).flatMap((operation) => buffersOf(operation).written);
  return { operations: [...operations, { op: 'concat', inputs: last, output: 'states' }], output: 'states' };
}

function asVector(tensor: WeightSource): Weight {
  const columns = tensor.rows * tensor.columns;
  return {
    ...tensor,
    kind: 'vector',
    loadAs: tensor.transform || tensor.format === 'f8_e4m3' ? 'f32' : undefined,
    rows: 1,
    columns,
  };
}

/** Four bits cost most in the tables that face the vocabulary, so those keep eight. Small, sensitive matrices stay. */
function targetFormat(
  { rows }: WeightSource,
  { holder }: Visit,
  quantize: WeightFormat,
  routerScores: readonly unknown[],
): WeightFormat | undefined {
  const facesVocabulary = holder.op === 'embed' ? holder.by === 'token' : holder.output === 'logits' && rows > 1;
  if (facesVocabulary || holder.op === 'ngram') return 'q8_0';
  const isSensitive = holder.by === 'position' || routerScores.includes(holder.output) || rows === 1;
  return isSensitive ? undefined : quantize;
}

/** Undefined if a matrix stays as it is stored. FP8 has no kernels, and Q8_0 holds it with an error far below its own. */
function loadedFormat(tensor: WeightSource, target?: WeightFormat): WeightFormat | undefined {
  if (tensor.format === 'e2m1') return 'mxfp4';
  if (target && isWorthConverting(tensor, target)) return target;
  if (tensor.format !== 'f8_e4m3') return undefined;
  return fitsFormat('q8_0', tensor.columns) ? 'q8_0' : 'f32';
}

function isWorthConverting({ format, columns }: WeightSource, target: WeightFormat): boolean {
  return fitsFormat(target, columns) && byteSize(target, columns) < byteSize(format, columns);
}
