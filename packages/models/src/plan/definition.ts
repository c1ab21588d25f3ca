import type { Kept, KvShape, StateShape } from './cache-groups';
import type { FieldsOf } from './fields';
import type { Weight } from './weights';

/** What the table of operations says of one. */
export interface Definition<Op> {
  /** What each of its fields holds. These say which buffers it reads and writes, and which weights it uses. */
  readonly fields: FieldsOf<Op>;
  /** The values that `shape` works out for the kernels, with their native types. */
  readonly derived?: Readonly<Record<string, 'int' | 'bool'>>;
  /** Whether its kernels allow a buffer to be both read and written. */
  readonly worksInPlace?: boolean;
  /** What it keeps between steps: keys and values in pages, or a part of the recurrent state. */
  readonly keeps?: 'keys' | 'state';
  /** Checks that its shapes fit, so that the kernels need check nothing, and gives what follows from them. */
  shape(op: Op, plan: PlanSoFar): OperationShape;
}

/** What follows from an operation's inputs. */
export interface OperationShape {
  /** The width of the buffers that it writes, or of each in the order of its fields. */
  readonly width: number | readonly number[];
  readonly derived?: Readonly<Record<string, number | boolean>>;
  /** Set if the definition has `keeps`. */
  readonly kept?: Kept;
  readonly limits?: {
    /** How many different tokens, how many positions and how many rows in a chunk it can take. */
    readonly tokens?: number;
    readonly positions?: number;
    readonly chunkRows?: number;
    /** How many of the tokens before a row it reads. */
    readonly lookBack?: number;
  };
}

/** What an operation can learn of the plan up to its own place. Each method throws if the plan does not fit. */
export interface PlanSoFar {
  readonly isMain: boolean;
  /** @param problem - Completes a sentence that begins with the operation's name. */
  require(holds: boolean, problem: string): void;
  width(buffer: string): number;
  /** The operation that last wrote a buffer in this entry. */
  lastWriter(buffer: string): unknown;
  /** A matrix, which every operation must take as the same number of slabs. */
  matrix(weight: number, slabs?: number): Weight;
  table(weight: number): Weight;
  /** The length of a vector, which must be `length` if that is given. */
  vector(weight: number, length?: number): number;
  rotatedPairs(ropeTable: number): number;
  /** The part of the recurrent state that an earlier operation kept under a name. */
  sharedState(name: string): StateShape | undefined;
  /** The KV cache that an earlier operation kept under a name. */
  sharedKeys(name: string): KvShape | undefined;
}
