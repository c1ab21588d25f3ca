import { TokenstepError } from '@tokenstep/core';
import { groupCaches, type Cache, type CachePart, type Kept, type KvShape, type StateShape } from './cache-groups';
import type { PlanSoFar } from './definition';
import { buffersOf, checkFields, checkObject, copyList, definitionOf } from './operation-fields';
import { KERNEL_LIMITS, type Operation } from './operations';
import type { Entry, EntryDraft, Plan, PlanDraft, Snapshot } from './plan';
import type { Weight } from './weights';

/** An encoder's batches have room for at least this many rows, however short its texts. */
const FEWEST_TEXT_ROWS = 512;

/**
 * Checks that every shape in a plan fits, so that kernels need check nothing, and works out its buffers and its cache
 * groups. The plan of an opened model has been through this.
 *
 * @param contextLength - The longest sequence that it will run.
 */
export function checkPlan(draft: PlanDraft, contextLength = Infinity): Plan {
  if (!Object.hasOwn(draft.entries, 'main')) throw misfit('there is no entry named main');
  const plan = new PlanInProgress(draft);
  // The other entries use the caches that main fills, so it goes first.
  const { main, ...others } = draft.entries;
  const checked = Object.entries({ main, ...others }).map(
    ([name, entry]) => [name, new EntryChecker(plan, name === 'main').check(entry)] as const,
  );

  const { groups, places } = groupCaches(plan.caches, contextLength);
  const placed = (operation: Operation): Operation & { kept?: CachePart } => {
    const cache = plan.cacheOf.get(operation);
    return cache ? { ...operation, kept: places.get(cache) } : operation;
  };
  return {
    weights: plan.weights.map((weight, index) => ({ ...weight, slabs: plan.slabs.get(index) })),
    ropeTables: plan.ropeTables,
    entries: Object.fromEntries(
      checked.map(([name, entry]) => [name, { ...entry, operations: entry.operations.map(placed) }]),
    ),
    buffers: Object.fromEntries(plan.widths),
    cacheGroups: groups,
    tokenLimit: plan.tokenLimit,
    positionLimit: plan.positionLimit,
    textRows: checked.some(([, entry]) => entry.isBidirectional) ? textRows(plan, contextLength) : undefined,
  };
}

/** The kernels of caches and slabs count on a batch of the usual size, so a plan that has either keeps that. */
function textRows({ caches, slabs, positionLimit }: PlanInProgress, contextLength: number): number | undefined {
  if (caches.length > 0 || [...slabs.values()].some((count) => count > 1)) return undefined;
  return Math.max(FEWEST_TEXT_ROWS, Math.min(contextLength, positionLimit, KERNEL_LIMITS.textRows));
}

/** What the entries of a plan have in common, as far as they have been checked. */
class PlanInProgress {
  readonly weights: readonly Weight[];
  readonly ropeTables: Plan['ropeTables'];
  readonly widths = new Map<string, number>();
  /** How many slabs each matrix is taken as, by its index. */
  readonly slabs = new Map<number, number>();
  readonly caches: Cache[] = [];
  readonly namedCaches = new Map<string, Cache>();
  readonly cacheOf = new Map<Operation, Cache>();
  tokenLimit = 1 << 24;
  positionLimit = 0x7fff_ffff;

  constructor({ weights, ropeTables }: PlanDraft) {
    this.weights = copyList('weights', weights).map((weight) => ({ ...checkObject('weights', weight) }));
    this.ropeTables = copyList('ropeTables', ropeTables).map((table) => copyList('ropeTables', table));
  }
}

/** Goes through the operations of one entry in order. */
class EntryChecker implements PlanSoFar {
  /** The buffers that hold this batch's values so far, each with how many operations had run when it was last written. */
  private readonly live = new Map<string, number>();
  /** The same, for when each was first written. */
  private readonly firstWrites = new Map<string, number>();
  private readonly operations: Operation[] = [];
  /** What an error calls the operation in hand. */
  private subject = 'an input';
  private statefulCount = 0;
  private maxRows?: number;
  private lookBack?: number;

  constructor(
    private readonly plan: PlanInProgress,
    readonly isMain: boolean,
  ) {}

  check({ inputs = {}, operations, output, vocabulary, snapshots = {} }: EntryDraft): Entry {
    for (const [buffer, width] of Object.entries(inputs)) this.write(buffer, width);
    for (const operation of copyList('operations', operations)) this.checkOperation(operation);

    this.subject = `the output '${output}'`;
    const outputStart = (this.firstWrites.get(output) ?? 0) - 1;
    this.require(outputStart >= 0, 'is an input, or is never written');
    this.require(outputStart >= this.statefulCount, 'is written before the last state is kept');
    this.require(!vocabulary || vocabulary.length === this.width(output), 'does not have one token for each element');
    for (const [name, snapshot] of Object.entries(snapshots)) this.checkSnapshot(name, snapshot, output);

    this.live.delete(output);
    const atTheEnd = [...this.live].map(([buffer, after]) => [buffer, { buffer, after }] as const);
    return {
      inputs: { ...inputs },
      operations: this.operations,
      output,
      vocabulary,
      snapshots: { ...Object.fromEntries(atTheEnd), ...snapshots },
      statefulCount: this.statefulCount,
      outputStart,
      maxRows: this.maxRows,
      lookBack: this.lookBack,
      isBidirectional: this.operations.some(({ op }) => op === 'bidirectional') || undefined,
    };
  }

  require(holds: boolean, problem: string): void {
    if (!holds) throw misfit(`${this.subject} ${problem}`);
  }

  /** A buffer that this entry has not written would hold another batch's values. */
  width(buffer: string): number {
    this.require(this.live.has(buffer), `reads '${buffer}' before it is written`);
    return this.plan.widths.get(buffer) as number;
  }

  lastWriter(buffer: string): Operation | undefined {
    return this.operations[(this.live.get(buffer) ?? 0) - 1];
  }

  matrix(index: number, slabs = 1): Weight {
    const weight = this.plan.weights[index];
    this.require(weight.kind === 'matrix', `takes ${weight.name}, which is not a matrix`);
    const agrees = (this.plan.slabs.get(index) ?? slabs) === slabs && weight.rows % slabs === 0;
    this.require(agrees, `takes ${weight.name}, which is not in equal slabs`);
    this.plan.slabs.set(index, slabs);
    return weight;
  }

  table(index: number): Weight {
    const weight = this.plan.weights[index];
    this.require(weight.kind === 'table', `takes ${weight.name}, which is not a table`);
    return weight;
  }

  vector(index: number, length?: number): number {
    const { kind, name, columns } = this.plan.weights[index];
    this.require(kind === 'vector', `takes ${name}, which is not a vector`);
    this.require(columns === (length ?? columns), `takes ${name}, which is not a vector of ${length ?? columns}`);
    return columns;
  }

  rotatedPairs(table: number): number {
    return this.plan.ropeTables[table].length;
  }

  sharedState(name: string): StateShape | undefined {
    const shape = this.plan.namedCaches.get(name)?.shape;
    return shape && 'memory' in shape ? shape : undefined;
  }

  sharedKeys(name: string): KvShape | undefined {
    const shape = this.plan.namedCaches.get(name)?.shape;
    return shape && 'heads' in shape && !shape.isIndex ? shape : undefined;
  }

  private checkOperation(given: Operation): void {
    const { plan } = this;
    const checked = checkFields(given, { weights: plan.weights.length, ropeTables: plan.ropeTables.length });
    const definition = definitionOf(checked.op);
    const { read, written, addedTo } = buffersOf(checked);
    this.subject = `operation ${this.operations.length} (${[checked.op, ...written].join(' ')})`;

    for (const buffer of [...read, ...addedTo]) this.width(buffer);
    this.require(new Set(written).size === written.length, 'writes a buffer twice');
    const overwritesInput = written.some((buffer) => read.includes(buffer));
    this.require(definition.worksInPlace === true || !overwritesInput, 'writes over its input');

    const { width, derived, kept, limits = {} } = definition.shape(checked, this);
    const operation = { ...checked, ...derived };
    this.operations.push(operation);
    written.forEach((buffer, index) => this.write(buffer, typeof width === 'number' ? width : width[index]));
    if (kept) this.keep(operation, kept);
    if (operation.op === 'bidirectional') this.statefulCount = this.operations.length;
    plan.tokenLimit = Math.min(plan.tokenLimit, limits.tokens ?? Infinity);
    plan.positionLimit = Math.min(plan.positionLimit, limits.positions ?? Infinity);
    if (limits.chunkRows) this.maxRows = Math.min(this.maxRows ?? Infinity, limits.chunkRows);
    if (limits.lookBack) this.lookBack = Math.max(this.lookBack ?? 0, limits.lookBack);
    this.require((this.lookBack ?? 0) <= KERNEL_LIMITS.lookBack, `looks back over ${KERNEL_LIMITS.lookBack} tokens`);
  }

  private write(buffer: string, width: number): void {
    const known = this.plan.widths.get(buffer) ?? width;
    this.require(known === width, `gives '${buffer}' ${width} elements, and elsewhere it has ${known}`);
    this.plan.widths.set(buffer, width);
    this.live.set(buffer, this.operations.length);
    if (!this.firstWrites.has(buffer)) this.firstWrites.set(buffer, this.operations.length);
  }

  private keep(operation: Operation, { name, window = Infinity, onlyReads, shape }: Kept): void {
    const { plan } = this;
    let cache = name === undefined ? undefined : plan.namedCaches.get(name);
    if (!cache) {
      this.require(this.isMain, 'uses a cache that main does not fill');
      cache = { shape, window };
      plan.caches.push(cache);
      if (name !== undefined) plan.namedCaches.set(name, cache);
    }
    this.require(JSON.stringify(cache.shape) === JSON.stringify(shape), 'gives a shared cache another shape');
    cache.window = Math.max(cache.window, window);
    plan.cacheOf.set(operation, cache);
    if (!onlyReads) this.statefulCount = this.operations.length;
  }

  private checkSnapshot(name: string, { buffer, after }: Snapshot, output: string): void {
    this.subject = `the snapshot '${name}'`;
    this.require(Number.isInteger(after) && after >= 0 && after <= this.operations.length, 'is outside its entry');
    const isWritten = (this.firstWrites.get(buffer) ?? Infinity) <= after;
    this.require(isWritten && buffer !== output, 'is of the output, or of a buffer that is not written by then');
  }
}

function misfit(problem: string): TokenstepError {
  return new TokenstepError('INVALID_MODEL', `The model's shapes do not fit: ${problem}. Check its configuration.`);
}
