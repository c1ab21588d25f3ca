// The way of one slice: from the driver to each stage and back, and then through the output head.
import type { Plan, Snapshot } from '@tokenstep/models';
import { callAddon, WORK_COUNTERS, type NativeChunk, type NativeProgram, type NativeResult } from '@tokenstep/native';
import type { Stage } from '../stage';
import type { PartMap } from './part-map';
import { rowsOf } from './slices';

/** The parts of a model, once they are loaded. */
export interface Parts {
  readonly whole: Plan;
  readonly stages: readonly { readonly map: PartMap; readonly stage: Stage }[];
  readonly head: { readonly map: PartMap; readonly program: NativeProgram };
}

export interface SliceResult extends NativeResult {
  /** How long each stage computed. */
  readonly busyMs: readonly number[];
}

type Wanted = NonNullable<NativeChunk['snapshots']>[number];

export async function runSlice(
  parts: Parts,
  chunks: readonly NativeChunk[],
  timesOperations = false,
): Promise<SliceResult> {
  const { whole, stages, head } = parts;
  const work = new Float64Array(WORK_COUNTERS + (timesOperations ? whole.entries.main.operations.length + 1 : 0));
  const wanted = chunks.flatMap(({ snapshots = [] }) => snapshots);
  const taken = new Map<Wanted, Float32Array>();
  const isOfHead = (snapshot: Snapshot): boolean => stages.every(({ map }) => map.layerOf(snapshot) === undefined);
  const headRows = chunks.map((chunk) => rowsForHead(parts, chunk, chunk.snapshots?.filter(isOfHead)));
  const busyMs: number[] = [];

  let carried: readonly (Float32Array | undefined)[] = chunks.map(({ inputs }) => inputs?.[0]);
  for (const [number, { map, stage }] of stages.entries()) {
    const isOwn = (snapshot: Snapshot): boolean => map.layerOf(snapshot) !== undefined;
    const own = chunks.map((chunk, index) => ({
      ...map.chunkOf(chunk),
      carried: carried[index],
      outputRows: number === stages.length - 1 ? headRows[index] : chunk.tokens.length,
      hidden: (chunk.snapshots ?? [])
        .filter(isOwn)
        .map((each) => ({ layer: map.layerOf(each) as number, rows: each.rows })),
    }));
    const result = await stage.run({ chunks: own, timesOperations });
    wanted.filter(isOwn).forEach((snapshot, index) => taken.set(snapshot, result.hidden[index]));
    map.addWork(work, result.work);
    busyMs.push(result.busyMs);
    carried = result.carried;
  }

  const headChunks = chunks.flatMap((chunk, index): NativeChunk[] => {
    const { length } = chunk.tokens;
    if (headRows[index] === 0) return [];
    const {
      outputs,
      snapshots = [],
      ...last
    } = rowsOf(chunk, length - headRows[index], length, whole.entries.main.lookBack);
    const inHead = (each: Wanted): Wanted => ({
      ...each,
      after: head.map.part.operations.lastIndexOf(each.after - 1) + 1,
    });
    return [
      {
        ...head.map.chunkOf({ ...last, outputs }),
        inputs: [carried[index]],
        outputs,
        snapshots: snapshots.filter(isOfHead).map(inHead),
      },
    ];
  });
  const result = await callAddon(() => head.program.run({ entry: 'main', chunks: headChunks, timesOperations }));
  wanted.filter(isOfHead).forEach((snapshot, index) => taken.set(snapshot, result.snapshots[index]));
  head.map.addWork(work, result.work);
  return {
    scans: result.scans,
    snapshots: wanted.map((snapshot) => taken.get(snapshot) as Float32Array),
    work,
    busyMs,
  };
}

/** A head that keeps nothing needs only the last rows, of which something is wanted. */
function rowsForHead(
  { whole, head }: Parts,
  { tokens, outputs }: NativeChunk,
  snapshots: readonly Wanted[] = [],
): number {
  if (head.map.part.plan.entries.main.statefulCount > 0) return tokens.length;
  const rows = Math.max(outputs.length, ...snapshots.map((snapshot) => snapshot.rows));
  // An encoder's stage gives all the rows of a text, or none.
  return rows > 0 && whole.entries.main.isBidirectional ? tokens.length : rows;
}
