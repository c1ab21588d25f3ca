// llama.cpp's converter reorders some matrices, and a plan may cut or rotate them. An adapter's matrices must follow.
import type { Delta, Hadamard } from '../plan/operations';
import type { Plan } from '../plan/plan';
import type { Adapter } from './adapter';
import type { BaseModel, Target } from './targets';

/** The families whose queries and keys the converter reorders, so that rotated pairs are adjacent. */
const PAIRED_FAMILIES = ['llama', 'smollm3', 'mistral3', 'granite', 'granitemoe', 'granitehybrid'];

/** The families whose matrices the converter leaves in order, though they have adjacent pairs or a DeltaNet. */
const UNMOVED_FAMILIES = ['deepseek2', 'qwen3next', 'qwen3_next'];

/** For each place in one order, the place of the same thing in another. */
type Order = readonly number[];

/** For each output of a target, the row of the adapter's `up` that belongs to it. */
export function outputOrder(base: BaseModel, adapter: Adapter, target: Target): Order {
  const runLength = base.plan.weights[target.weight].rows / target.firstOutputs.length;
  const inTensor = target.firstOutputs.flatMap((first) => range(runLength).map((row) => first + row));
  const isInOrder = adapter.kind === base.kind || UNMOVED_FAMILIES.includes(base.architecture);
  const folderRows = isInOrder ? undefined : folderRowsOfGguf(base, adapter, target);
  if (!folderRows) return inTensor;
  const adapterRows = base.kind === 'gguf' ? folderRows : inverse(folderRows);
  return inTensor.map((row) => adapterRows[row]);
}

/** One row of the adapter's `down`, for the inputs as the plan has them. */
export function inputAligner(
  { plan, architecture }: BaseModel,
  adapter: Adapter,
  target: Target,
): (row: Float32Array) => Float32Array {
  const mayBeTiled = target.module.endsWith('.ssm_out') && !UNMOVED_FAMILIES.includes(architecture);
  const delta = mayBeTiled ? findDelta(plan) : undefined;
  let order: Order | undefined;
  if (delta && (delta.sharing === 'tiled') !== (adapter.kind === 'gguf')) {
    const groupedOfTiled = groupedRows(plan, delta, plan.buffers[delta.output]);
    order = delta.sharing === 'tiled' ? groupedOfTiled : inverse(groupedOfTiled);
  }
  return (row) => {
    const ordered = order ? Float32Array.from(order, (column) => row[column]) : row;
    return target.rotation ? rotated(ordered, target.rotation, plan) : ordered;
  };
}

/** For each row of a tensor in a GGUF file, the same row in a folder. Undefined if the two have the same order. */
function folderRowsOfGguf({ kind, plan }: BaseModel, adapter: Adapter, { module, outputs }: Target): Order | undefined {
  const delta = findDelta(plan);
  if (delta && /\.(attn_qkv|attn_gate)$/.test(module)) return groupedRows(plan, delta, outputs);
  if (delta && /\.ssm_(alpha|beta)$/.test(module)) return groupedRows(plan, delta, outputs, 1);

  const rope = plan.entries.main.operations.find((operation) => operation.op === 'rope');
  const isPaired = kind === 'gguf' ? rope?.pairs === 'adjacent' : PAIRED_FAMILIES.includes(adapter.architecture ?? '');
  if (!rope || !isPaired || !/\.attn_[qk]$/.test(module)) return undefined;
  return range(outputs).map((row) => {
    const inHead = row % rope.headSize;
    return row - inHead + Math.floor(inHead / 2) + ((inHead % 2) * rope.headSize) / 2;
  });
}

/** For rows that end with value heads in GGUF's tiled order, the same rows in a folder's grouped order. */
function groupedRows({ buffers }: Plan, delta: Delta, rows: number, rowsPerHead?: number): Order {
  const heads = buffers[delta.alpha];
  const headSize = rowsPerHead ?? buffers[delta.output] / heads;
  const before = rows - heads * headSize;
  return range(rows).map((row) => {
    if (row < before) return row;
    const tiled = Math.floor((row - before) / headSize);
    const grouped = (tiled % delta.keyHeads) * (heads / delta.keyHeads) + Math.floor(tiled / delta.keyHeads);
    return row + (grouped - tiled) * headSize;
  });
}

/** The rotation keeps dot products, so a row that is rotated as the input is gives the same product with it. */
function rotated(row: Float32Array, { size, signs }: Hadamard, { weights }: Plan): Float32Array {
  const signValues = new Float32Array((weights[signs].contents as Uint8Array).slice().buffer);
  const values = row.map((value, index) => (value * signValues[index]) / Math.sqrt(size));
  for (let half = 1; half < size; half *= 2) {
    for (let index = 0; index < values.length; index++) {
      if (index & half) continue;
      const [low, high] = [values[index], values[index + half]];
      values[index] = low + high;
      values[index + half] = low - high;
    }
  }
  return values;
}

function findDelta({ entries }: Plan): Delta | undefined {
  return entries.main.operations.find((operation) => operation.op === 'delta');
}

function inverse(order: Order): Order {
  const result = new Array<number>(order.length);
  order.forEach((other, place) => (result[other] = place));
  return result;
}

function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
