import type { CacheGroup, CachePart } from './cache-groups';
import type { Operation } from './operations';
import { weightBytes, type Weight } from './weights';

/** A plan as it is written. {@link checkPlan} works out the rest. */
export interface PlanDraft {
  /** Operations name these by index. */
  readonly weights: readonly Weight[];
  /**
   * Each table has the angle, for one position, of each pair that is rotated. It is multiplied by the position in
   * float32, or in float64 in a plan without attention, whose positions have no limit.
   */
  readonly ropeTables: readonly (readonly number[])[];
  /** The ways to run the plan. `main` is the model itself. Any other may use the caches that `main` fills. */
  readonly entries: Readonly<Record<string, EntryDraft>>;
}

/** One way to run a plan, as it is written. */
export interface EntryDraft {
  /** The buffers that the caller fills with a row of floats for each row, and their widths. Default: none. */
  readonly inputs?: Readonly<Record<string, number>>;
  /** What to do, in order. */
  readonly operations: readonly Operation[];
  /** The buffer that is given as logits, and scanned. It is written after the last operation that keeps anything. */
  readonly output: string;
  /** The token of each element of `output`, if those are not all the tokens in order. The others get -Infinity. */
  readonly vocabulary?: readonly number[];
  /** Further outputs, by name: buffers as they are part of the way through. Default: none. */
  readonly snapshots?: Readonly<Record<string, Snapshot>>;
}

/** A buffer as it is after some of an entry's operations. */
export interface Snapshot {
  /** The buffer. */
  readonly buffer: string;
  /** How many operations have run. */
  readonly after: number;
}

/** A model as a backend sees it: coarse operations over named buffers, each of which has one row for each token. */
export interface Plan extends PlanDraft {
  /** The ways to run the plan. `main` gives the logits, and `mtp`, if it is there, a draft's. */
  readonly entries: Readonly<Record<string, Entry>>;
  /** The width of each buffer. */
  readonly buffers: Readonly<Record<string, number>>;
  /** What the operations keep between steps: the `full` group, any `window` groups, and the `state` group. */
  readonly cacheGroups: readonly CacheGroup[];
  /** Every table has a row for a token below this. */
  readonly tokenLimit: number;
  /** Every operation can take a position below this. */
  readonly positionLimit: number;
  /** Set for an encoder, whose batches must have room for its longest text: the most rows in one. */
  readonly textRows?: number;
}

/** One way to run a checked plan. */
export interface Entry extends EntryDraft {
  /** What to do, in order. Each also has the sizes that follow from its buffers, and its place in a cache group. */
  readonly operations: readonly (Operation & { readonly kept?: CachePart })[];
  /** All that a chunk may ask for besides `output`: the draft's snapshots, and each buffer as it is at the end. */
  readonly snapshots: Readonly<Record<string, Snapshot>>;
  /** How many operations there are up to the last that keeps anything or is bidirectional. Every row needs those. */
  readonly statefulCount: number;
  /** How many operations come before the first that writes `output`. Only rows that want it run the others. */
  readonly outputStart: number;
  /** The most rows in a chunk, if the entry has a limit of its own. */
  readonly maxRows?: number;
  /** How many of the tokens before a chunk its operations read, if any. */
  readonly lookBack?: number;
  /** Set if rows see later rows. A chunk is then a whole text, with an output for all of its rows or for none. */
  readonly isBidirectional?: boolean;
}

/** The bytes of the matrices that `main` multiplies one row by. Of experts, only the chosen count. */
export function stepBytes({ weights, buffers, entries }: Plan): number {
  let bytes = 0;
  for (const operation of entries.main.operations) {
    if (operation.op !== 'matmul') continue;
    const { products, slabs = 1, choices } = operation;
    for (const index of products.flatMap(({ weight, gate }) => [weight, gate ?? []].flat())) {
      bytes += (weightBytes(weights[index]) / slabs) * (choices === undefined ? slabs : buffers[choices]);
    }
  }
  return bytes;
}
